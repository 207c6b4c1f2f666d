// Whether a landscape is a slice or a profile, and what its axes are.

import { assignments, count } from "./charts/words.js";

export function kindLine({ model: { fixed, profile }, network }) {
  if (network)
    return `Slice through ${count(network.size, "weight")}, along the trajectory's principal components`;
  const held = Object.keys(fixed).length ? `${assignments(fixed)} held fixed` : "";
  if (profile.length) return `Profile: ${profile.join(", ")} refitted at every cell${held && `; ${held}`}`;
  return held ? `Slice: ${held}` : "Surface: every parameter is on the grid";
}

export function axisLabels({ axes, network }) {
  const shares = network?.explained_variance;
  return axes.map(({ name }, k) =>
    shares ? `${name} (${(100 * shares[k]).toFixed(1)}% of the variance)` : name,
  );
}
