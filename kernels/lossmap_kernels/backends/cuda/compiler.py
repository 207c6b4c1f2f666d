"""NVRTC, which needs no device."""

from cupy.cuda import nvrtc

from lossmap_kernels.errors import UnavailableError

USE_CUDA_12 = 'Run `pip uninstall cupy-cuda13x`, then `pip install ".[cuda12]"`'


def require_support(name: str, capability: int) -> None:
    """NVRTC 13 has dropped Maxwell, Pascal and Volta."""
    known, version = nvrtc.getSupportedArchs(), nvrtc.getVersion()[0]
    if capability in known:
        return
    if capability > min(known):
        remedy = "Install the newest cuda13 extra"
    else:
        remedy = USE_CUDA_12 if version > 12 else "The card is too old"
    raise UnavailableError(f"NVRTC {version} cannot compile for {name} (sm_{capability}). {remedy}")


def compile_cubin(text: str, architecture: str) -> tuple[bytes, str]:
    """Machine code for an architecture such as `sm_90`, and the report on its registers."""
    program = nvrtc.createProgram(text, "lossmap.cu", [], [])
    try:
        nvrtc.compileProgram(program, [f"--gpu-architecture={architecture}", "--ptxas-options=-v"])
        return nvrtc.getCUBIN(program), nvrtc.getProgramLog(program)
    except nvrtc.NVRTCError as error:
        raise RuntimeError(f"a kernel did not compile:\n{nvrtc.getProgramLog(program)}") from error
    finally:
        nvrtc.destroyProgram(program)
