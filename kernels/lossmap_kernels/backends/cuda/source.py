"""A program as CUDA source text.

`sums` gives each block one chunk of the rows and writes that chunk's sums, which `gather` then adds in order.
The shape of a block is left to the launch: see `geometry`.
"""

from lossmap_kernels.backends.cuda.geometry import THREADS
from lossmap_kernels.backends.cuda.tall import tall_body
from lossmap_kernels.backends.cuda.wide import wide_body
from lossmap_kernels.backends.program import Program

_GATHER = """
extern "C" __global__ void gather(const double* partial, long long chunks, long long size, double* sums) {
  const long long place = blockIdx.x * (long long)blockDim.x + threadIdx.x;
  if (place >= size) return;
  double total = partial[place];
  for (long long chunk = 1; chunk < chunks; chunk++) total += partial[chunk * size + place];
  sums[place] = total;
}"""


def render(program: Program) -> str:
    body = tall_body(program) if program.tall else wide_body(program)
    columns = "".join(f"const double* __restrict__ column{k}, " for k in program.columns)
    head = f"""typedef {"double" if program.dtype == "float64" else "float"} real;
extern "C" __global__ void __launch_bounds__({THREADS}, {1 if program.tall else 3}) sums(
    {columns}const double* __restrict__ scalars,
    const double* __restrict__ outer, long long outers, const double* __restrict__ inner, long long inners,
    long long rows, long long chunk, double* __restrict__ partial) {{
const long long start = blockIdx.y * chunk, stop = min(start + chunk, rows);
partial += blockIdx.y * ({len(program.sums)} * outers * inners);"""
    return "\n".join([head, *body, "}", _GATHER])
