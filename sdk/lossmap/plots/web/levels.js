// How loss becomes colour and height: the rules of ../levels.py, which explains them. A test compares the two.

const BANDS = 18;

const sorted = (losses) => Float64Array.from(losses.filter(Number.isFinite)).sort();

export function extent(values) {
  const finite = values.filter(Number.isFinite);
  return { low: finite.reduce((a, b) => Math.min(a, b)), high: finite.reduce((a, b) => Math.max(a, b)) };
}

export function contourLevels(losses) {
  const finite = sorted(losses);
  const levels = [finite[0]];
  for (let k = 1; k <= BANDS; k++) {
    const mark = finite[Math.floor((k * k * (finite.length - 1)) / BANDS ** 2)];
    if (mark - levels.at(-1) > Math.max(0.01 * (mark - levels[0]), 1e-13 * Math.abs(mark))) levels.push(mark);
  }
  if (levels.length === 1) return [levels[0], levels[0] + (Math.abs(levels[0]) || 1)];
  const inner = levels
    .slice(1, -1)
    .map((level, k) => rounded(level, Math.min(level - levels[k], levels[k + 2] - level) / 4));
  return [levels[0], ...inner, finite.at(-1)];
}

/** The nearest multiple of the largest of 1, 5, 10, 50… that is within `step`. */
export function rounded(value, step) {
  let unit = 10 ** Math.floor(Math.log10(step));
  if (step >= 5 * unit) unit *= 5;
  return Number((Math.round(value / unit) * unit).toPrecision(15));
}

/** A function from a loss to its height in bands. */
export function bandPosition(levels) {
  const roots = levels.map((level) => Math.sqrt(level - levels[0]));
  return (loss) => {
    const root = Math.sqrt(Math.max(loss - levels[0], 0));
    let k = roots.length - 2;
    while (k > 0 && root < roots[k]) k--;
    return k + Math.min(1, (root - roots[k]) / (roots[k + 1] - roots[k]));
  };
}

export function heightScale(losses) {
  const finite = sorted(losses);
  const [low, high] = [finite[0], finite.at(-1)];
  const above = finite.filter((loss) => loss > low);
  if (!above.length) return { low, high: low + (Math.abs(low) || 1), log: false };
  const [lower, middle] = [10, 2].map((part) => above[Math.floor(above.length / part)]);
  if (low < 0 || (high - low <= 30 * (middle - low) && high - low <= 1e4 * (lower - low))) {
    return { low, high, log: false };
  }
  const bottom = Math.max(low, Math.min(above[0] / 100, lower * 1e-6));
  return { low: bottom, high: Math.min(high, middle * 1e8), log: true };
}
