// The example network's outputs. The server would need its weights uploaded first; the reply has them all.

const ACTIVATIONS = { linear: (z) => z, tanh: Math.tanh };

/** At the cell `params` of a network's plane, for each row of the columns in `data`. */
export function networkOutputs({ axes, network: { layers, weights, directions } }, data, params) {
  const moved = (pick) =>
    axes.reduce((sum, { name }, k) => sum + params[name] * pick(directions[k]), pick(weights));
  const columns = Object.values(data);
  let rows = columns[0].map((_, row) => columns.map((values) => values[row]));
  layers.forEach(({ activation }, n) => {
    const units = weights[`${n}.weight`].map((inputs, i) => ({
      slopes: inputs.map((_, j) => moved((tensors) => tensors[`${n}.weight`][i][j])),
      bias: moved((tensors) => tensors[`${n}.bias`][i]),
    }));
    rows = rows.map((row) =>
      units.map(({ slopes, bias }) =>
        ACTIVATIONS[activation](row.reduce((sum, x, j) => sum + x * slopes[j], bias)),
      ),
    );
  });
  return rows.flat();
}
