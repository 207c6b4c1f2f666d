"""A *tall* CUDA kernel, whose threads share one point's rows and then add up their sums."""

from lossmap_kernels.backends.cuda.geometry import THREADS
from lossmap_kernels.backends.cuda.writer import Known, Spot, Writer
from lossmap_kernels.backends.program import RUN, Program


def tall_body(program: Program) -> list[str]:
    writer = Writer(program)
    sums, spot = len(program.sums), Spot("row", "0", "0")
    known: Known = {}
    writer.lines += [
        f"__shared__ double shares[{THREADS}];",
        "const long long point = blockIdx.x * (long long)blockDim.y + threadIdx.y;",
        "const long long i = point / inners, j = point % inners;",
        f"double total[1][{sums}] = {{}};",
    ]
    writer.hoist([part for part, _ in program.parts], spot, known)
    writer.lines += [
        f"for (long long first = start + threadIdx.x; first < stop; first += {RUN} * blockDim.x) {{",
        f"const long long last = min(stop, first + {RUN} * blockDim.x);",
    ]
    writer.run("for (long long row = first; row < last; row += blockDim.x) {", [spot], known)
    writer.lines.append(f"""}}
double* const mine = shares + threadIdx.y * blockDim.x + threadIdx.x;
#pragma unroll
for (int k = 0; k < {sums}; k++) {{
  *mine = total[0][k];
  __syncthreads();
  for (unsigned half = blockDim.x / 2; half; half /= 2) {{
    if (threadIdx.x < half) *mine += mine[half];
    __syncthreads();
  }}
  if (threadIdx.x == 0 && i < outers) partial[k * outers * inners + point] = *mine;
}}""")
    return writer.lines
