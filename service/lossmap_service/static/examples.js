// The examples. Their rows are made from a seed and travel in each request, so they store nothing.

function generator(seed) {
  const uniform = () => (seed = (seed * 48271) % 2147483647) / 2147483647;
  const normal = () => Math.sqrt(-2 * Math.log(uniform())) * Math.cos(2 * Math.PI * uniform());
  return { uniform, normal };
}

/** Two columns: `rows` even steps of the first from `start` to `stop`, and `rule` of it. */
function columns([input, target], rows, [start, stop], seed, rule) {
  const random = generator(seed);
  const round = (value) => Number(value.toFixed(3));
  const x = Array.from({ length: rows }, (_, k) => round(start + ((stop - start) * k) / (rows - 1)));
  return { [input]: x, [target]: x.map((value) => round(rule(value, random))) };
}

const axis = (start, stop, options) => ({ role: "grid", start, stop, ...options });
const race = (rate, steps, start) => ({ optimizers: ["gd", "momentum", "adam"], rate, steps, start });

const decay = (t, { normal }) => 3 * Math.exp(-0.8 * t) + 0.5 + 0.22 * normal();
const coin = (x, { uniform }) => +(uniform() < 1 / (1 + Math.exp(1 - 1.6 * x)));
const wave = (x, { normal }) => Math.sin(2.2 * x) + 0.3 * x + 0.12 * normal();

export const EXAMPLES = [
  {
    name: "A line",
    data: columns(["x", "y"], 30, [-0.8, 2.1], 20261, (x, { normal }) => 1 + 2 * x + 0.9 * normal()),
    model: "a + b*x",
    parameters: { a: axis(-4, 6), b: axis(-1.5, 5.5) },
    descent: race(0.06, 200, { a: -3.2, b: 2.2 }),
  },
  {
    name: "A decay",
    data: columns(["t", "counts"], 40, [0, 6], 777001, decay),
    model: "a*exp(-b*t) + c",
    parameters: { a: axis(0.5, 5), b: axis(0.1, 5, { log: true }), c: { role: "profile" } },
    descent: race(0.2, 200, { a: 1, b: 3.5 }),
  },
  {
    name: "A many-valleyed sine",
    data: columns(["t", "y"], 48, [-3, 3], 31415, (t, { normal }) => Math.sin(3 * t + 0.6) + 0.42 * normal()),
    model: "sin(omega*t + phi)",
    parameters: { omega: axis(0, 6.2), phi: axis(-2.5, 3.5) },
    descent: race(0.15, 150, { omega: 3.85, phi: -0.9 }),
  },
  {
    name: "A sigmoid neuron",
    data: columns(["x", "passed"], 60, [-3, 4], 90210, coin),
    model: "sigmoid(w*x + b)",
    loss: "log_loss",
    parameters: { w: axis(-1.5, 5.5), b: axis(-5, 4) },
    descent: race(0.12, 300, { w: -0.8, b: 3 }),
  },
  {
    name: "A small network",
    data: columns(["x", "y"], 48, [-2, 2], 4242, wave),
    model: {
      kind: "network",
      features: ["x"],
      layers: [{ units: 8, activation: "tanh" }, { units: 1 }],
      train: { optimizer: "adam", learning_rate: 0.05, epochs: 200 },
      directions: { kind: "pca" },
    },
    description: "1–8–1 tanh network, trained by Adam",
    parameters: { alpha: axis("", "", { num: 71 }), beta: axis("", "", { num: 71 }) },
  },
];
