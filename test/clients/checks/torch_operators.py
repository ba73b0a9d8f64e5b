"""PyTorch's operator database against the CPU device, on small samples.

torch_operators.py values|others|gradients [NAME...] leaves out the names. The first two divide the database between
them. It prints "NAME", and then " ok" or " CAUSE", for each operator, and stops once the device has faulted.
"""

import re
import sys
import warnings
from unittest import mock

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map

RANDOM = (
    "rand.*|bernoulli|cauchy|exponential|geometric|log_normal|multinomial|normal.*|uniform|.*dropout.*|.*rrelu"
    "|.*fractional_max_pool.*|.*_lowrank"
)
LINALG = "linalg.*|cholesky.*|geqrf|logdet|lu|lu_.*|ormqr|pinverse|qr|svd|triangular_solve"
MATHS = f"{LINALG}|fft.*|i?stft|.*sparse.*"
FREE_SIGNS = "linalg.eigh?|(linalg.)?svd|.*_lowrank"
DTYPES = torch.float32, torch.complex64, torch.int64, torch.float16, torch.float8_e4m3fn
SAMPLED_GRADIENTS = 170


def is_plain(op):
    has_float32 = all(op.supports_dtype(torch.float32, device) for device in ("cpu", "cuda"))
    return has_float32 and not re.fullmatch(f"{RANDOM}|{MATHS}", op.full_name)


def operators(kind):
    chosen = [op for op in op_db if is_plain(op) == (kind != "others")]
    if kind != "gradients":
        return chosen
    chosen = [op for op in chosen if op.supports_autograd and torch.float32 in op.supported_backward_dtypes("cuda")]
    return [chosen[i * len(chosen) // SAMPLED_GRADIENTS] for i in range(SAMPLED_GRADIENTS)]


def tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def small_samples(op, requires_grad):
    """The first one of a few elements, or the nearest to that. The maths libraries also get one of the most axes."""

    def misfit(sample):
        sizes = [tensor.numel() for tensor in tensors([sample.input, sample.args])] or [4]
        return max(4 - sizes[0], 0) * 1000 + max(max(sizes) - 512, 0)

    dtype = next((dtype for dtype in DTYPES if op.supports_dtype(dtype, "cuda")), None)
    assert dtype, "PyTorch has it for the CPU alone"
    samples = list(op.sample_inputs("cpu", dtype, requires_grad=requires_grad))
    yield min(samples, key=misfit)
    if re.fullmatch(MATHS, op.full_name):
        yield min(reversed(samples), key=lambda sample: (misfit(sample), -tensors(sample.input)[0].ndim))


def evaluate(op, sample, device, kind):
    def move(value):
        if isinstance(value, torch.Tensor):
            return value.detach().to(device, copy=True).requires_grad_(value.requires_grad)
        return device if isinstance(value, str | torch.device) and str(value) == "cpu" else value

    first, rest, named = tree_map(
        move, [sample.input, sample.args, sample.kwargs], is_leaf=torch.Size.__instancecheck__
    )
    if op.name == "tensor_split":  # Its indices must stay on the CPU.
        rest = sample.args
    if "driver" in named and "lstsq" in op.name:  # CUDA has only this one.
        named["driver"] = "gels"
    if op.name == "torch._scaled_mm":  # Its samples overflow FP8, which saturates on a GPU and is a NaN on the CPU.
        named["out_dtype"] = torch.float32
    if device == "cpu" and op.name.startswith("jiterator"):  # These exist only for CUDA.
        return tree_map(torch.as_tensor, op.ref(first, *rest, **named))
    result = op(first, *rest, **named)
    if re.fullmatch(FREE_SIGNS, op.full_name):
        return [tensor.abs() for tensor in tensors(result)]
    if kind != "gradients":
        return [tensor.shape for tensor in tensors(result)] if "empty" in op.name else result
    outputs = [tensor for tensor in tensors(sample.output_process_fn_grad(result)) if tensor.requires_grad]
    weights = [torch.linspace(-1, 2, out.numel()).to(out.dtype).reshape(out.shape).to(out.device) for out in outputs]
    inputs = [tensor for tensor in tensors([first, rest, named]) if tensor.requires_grad]
    return torch.autograd.grad(outputs, inputs, weights, allow_unused=True)


def draw(op, sample, device):
    """A thousand values, or those of a hundred calls. The database's wrappers would use one seed for all."""
    values = []
    while len(values) < 100 and sum(map(len, values)) < 1000:
        torch.manual_seed(len(values))
        with mock.patch("torch.manual_seed"):
            values.append(tensors(evaluate(op, sample, device, "values"))[0].cpu().flatten())
    return torch.cat(values).sort()[0]


def check_distribution(op, sample):
    """By Kolmogorov and Smirnov's test, which one fair pair in 1,500 fails. Values within rounding count as equal."""
    ours, theirs = (draw(op, sample, device) for device in ("cuda", "cpu"))
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype) and not ours.isnan().any()
    for first, second in (ours.double(), theirs.double()), (theirs.double(), ours.double()):
        lead = (torch.arange(1, len(first) + 1) - torch.searchsorted(second, first + 1e-4, right=True)).max()
        assert lead <= 2 * (2 * len(first)) ** 0.5, f"the distributions are {lead} of {len(first)} values apart"


def check(op, sample, kind):
    if re.fullmatch(RANDOM, op.full_name):
        return check_distribution(op, sample)
    results = [evaluate(op, sample, device, kind) for device in ("cuda", "cpu")]
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4, equal_nan=True, check_device=False)


def main(kind, *done):
    warnings.simplefilter("ignore")
    for op in operators(kind):
        if op.full_name in done:
            continue
        print(op.full_name, end=" ", flush=True)
        try:
            torch.manual_seed(1)
            for sample in small_samples(op, kind == "gradients"):
                check(op, sample, kind)
            print("ok", flush=True)
        except Exception as error:
            print(" ".join(f"{type(error).__name__}: {error}".split())[:200], flush=True)
            torch.cuda.synchronize()


main(*sys.argv[1:])
