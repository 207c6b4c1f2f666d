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

const axis = (name, from, to, start) => ({
  [`${name}.from`]: from,
  [`${name}.to`]: to,
  [`${name}.start`]: start,
});
const race = (rate, steps, optimizers = "gd,momentum,adam") => ({ optimizers, rate, steps });

const decay = (t, { normal }) => 3 * Math.exp(-0.8 * t) + 0.5 + 0.22 * normal();
const coin = (x, { uniform }) => +(uniform() < 1 / (1 + Math.exp(1 - 1.6 * x)));
const wave = (x, { normal }) => Math.sin(2.2 * x) + 0.3 * x + 0.12 * normal();

/** The `settings` are as in the page's address. An example with no `data` is an objective. */
export const EXAMPLES = [
  {
    id: "line",
    name: "A line",
    data: columns(["x", "y"], 30, [-0.8, 2.1], 20261, (x, { normal }) => 1 + 2 * x + 0.9 * normal()),
    settings: {
      formula: "a + b*x",
      ...axis("a", -4, 6, -3.2),
      ...axis("b", -1.5, 5.5, 2.2),
      ...race(0.06, 200),
    },
  },
  {
    id: "decay",
    name: "A decay",
    data: columns(["t", "counts"], 40, [0, 6], 777001, decay),
    settings: {
      formula: "a*exp(-b*t) + c",
      ...axis("a", 0.5, 5, 1),
      ...axis("b", 0.1, 5, 3.5),
      "b.log": 1,
      "c.role": "profile",
      ...race(0.2, 200),
    },
  },
  {
    id: "sine",
    name: "A many-valleyed sine",
    data: columns(["t", "y"], 48, [-3, 3], 31415, (t, { normal }) => Math.sin(3 * t + 0.6) + 0.42 * normal()),
    settings: {
      formula: "sin(omega*t + phi)",
      ...axis("omega", 0, 6.2, 3.85),
      ...axis("phi", -2.5, 3.5, -0.9),
      ...race(0.15, 150),
    },
  },
  {
    id: "neuron",
    name: "A sigmoid neuron",
    data: columns(["x", "passed"], 60, [-3, 4], 90210, coin),
    settings: {
      formula: "sigmoid(w*x + b)",
      loss: "log_loss",
      ...axis("w", -1.5, 5.5, -0.8),
      ...axis("b", -5, 4, 3),
      ...race(0.12, 300),
    },
  },
  {
    id: "network",
    name: "A small network",
    data: columns(["x", "y"], 48, [-2, 2], 4242, wave),
    network: {
      kind: "network",
      features: ["x"],
      layers: [{ units: 8, activation: "tanh" }, { units: 1 }],
      train: { optimizer: "adam", learning_rate: 0.05, epochs: 200 },
      directions: { kind: "pca" },
    },
    settings: { formula: "1–8–1 tanh network, trained by Adam", "alpha.points": 71, "beta.points": 71 },
  },
  {
    id: "rosenbrock",
    name: "Rosenbrock’s valley",
    settings: {
      formula: "(1 - x)^2 + 100*(y - x^2)^2",
      ...axis("x", -2, 2, -1.2),
      ...axis("y", -1, 3, 1),
      ...race(0.001, 1000, "gd,momentum"),
    },
  },
  {
    id: "himmelblau",
    name: "Himmelblau’s minima",
    settings: {
      formula: "(x^2+y-11)^2 + (x+y^2-7)^2",
      ...axis("x", -5, 5, -0.5),
      ...axis("y", -5, 5, -0.5),
      ...race(0.005, 600, "gd,momentum"),
    },
  },
];
