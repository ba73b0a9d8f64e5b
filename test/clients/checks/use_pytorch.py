"""PyTorch on the device, against PyTorch on the CPU."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import torch
import torch_maths
import triton
import triton.language as tl
from checking import CLIENTS, DEVICE, check, main
from torch import nn
from torch.nn import functional
from torch_networks import Convolutional, Ppo, Recurrent, Transformer, resnet18, train

# Of the largest value in a tensor.
TOLERANCES = {torch.float32: 1e-4, torch.float16: 1e-2, torch.bfloat16: 5e-2}


def compare(results, expected, dtype=torch.float32):
    pairs = zip(results, expected, strict=True)
    errors = torch.stack([(got.cpu().float() - want).abs().max() / want.abs().max() for got, want in pairs])
    assert errors.max() <= TOLERANCES[dtype], f"{dtype}: {errors}"
    return f"{str(dtype).removeprefix('torch.')} {errors.max():.1e}"


def run_python(script, **variables):
    command = [sys.executable, "-c", "import torch\n" + script]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def trains(network, dtypes=TOLERANCES):
    return ", ".join(compare(train(network, "cuda", dtype), train(network, "cpu", dtype), dtype) for dtype in dtypes)


@check
def arithmetic():
    """`prod` is compiled by NVRTC, and the product of matrices is cuBLAS's."""
    x = torch.rand(8, 8) + 0.5
    return compare(*([y + 1, y.prod(1), y @ y] for y in (x.cuda(), x)))


@check
def ppo():
    assert sum(parameter.numel() for parameter in Ppo().parameters()) == 2_216_347
    return trains(Ppo)


@check
def transformer():
    return trains(Transformer)


@check
def distilgpt2():
    from transformers import AutoModelForCausalLM, AutoTokenizer

    name = "distilbert/distilgpt2"
    tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModelForCausalLM.from_pretrained(name)
    prompt = tokenizer("The weather today", return_tensors="pt")
    options = {"max_new_tokens": 4, "do_sample": False, "pad_token_id": tokenizer.eos_token_id}
    expected, tokens = (model.to(d).generate(**prompt.to(d), **options)[0].tolist() for d in ("cpu", "cuda"))
    assert tokens == expected, f"{tokens}, and on the CPU {expected}"
    return repr(tokenizer.decode(tokens))


@check
def attention():
    def both_ways(q, k, v, gradient):
        inputs = [tensor.requires_grad_() for tensor in (q, k, v)]
        output = functional.scaled_dot_product_attention(*inputs, is_causal=True)
        return [output.detach(), *torch.autograd.grad(output, inputs, gradient)]

    for dtype in TOLERANCES:
        for size in 32, 64, 96, 128, 192, 256:
            values = [torch.randn(1, 1, 40, size).to(dtype) for _ in range(4)]
            results = both_ways(*(value.cuda() for value in values))
            print(f"  head size {size}:", compare(results, both_ways(*(v.float() for v in values)), dtype), flush=True)


@triton.jit
def multiply(a, b, c, SIZE: tl.constexpr):
    offsets = tl.arange(0, SIZE)[:, None] * SIZE + tl.arange(0, SIZE)[None, :]
    tl.store(c + offsets, tl.dot(tl.load(a + offsets), tl.load(b + offsets)))


@check
def triton_kernel():
    a, b = torch.randn(2, 32, 32).half()
    c = torch.empty(32, 32, device="cuda")
    multiply[(1,)](a.cuda(), b.cuda(), c, 32)
    return compare([c], [a.float() @ b.float()])


@check
def torch_compile():
    def both_ways(function, x, w):
        output = function(x, w.requires_grad_())
        return [output.detach(), *torch.autograd.grad(output, w)]

    def loss(x, w):
        return (x @ w).tanh().softmax(1).square().sum()

    x, w = torch.randn(8, 32), torch.randn(32, 16) / 4
    return compare(both_ways(torch.compile(loss, fullgraph=True), x.cuda(), w.cuda()), both_ways(loss, x, w))


@check
def graphs():
    x, w = torch.zeros(8, 8, device="cuda"), torch.randn(8, 8)
    weights, graph = w.cuda(), torch.cuda.CUDAGraph()
    x @ weights + 1  # As PyTorch asks, the work runs once before it is captured.
    with torch.cuda.graph(graph):
        y = x @ weights + 1
    for values in torch.randn(2, 8, 8):
        x.copy_(values)
        graph.replay()
        compare([y], [values @ w + 1])


@check
def expandable_segments():
    script = """
kept = [torch.arange(n << 20, dtype=torch.int32).cuda() for n in (1, 7, 9)]
del kept[1]
torch.cuda.empty_cache()
kept.append(torch.arange(12 << 20, dtype=torch.int32).cuda())
assert all(segment["is_expandable"] for segment in torch.cuda.memory_snapshot())
print([(x[-2:] + 1).tolist() == [len(x) - 1, len(x)] for x in kept])
"""
    done = run_python(script, PYTORCH_ALLOC_CONF="expandable_segments:True")
    assert done.stdout == "[True, True, True]\n", done.stderr


@check
def convolutional():
    def channels_last():
        return Convolutional().to(memory_format=torch.channels_last)

    assert torch.backends.cudnn.is_acceptable(torch.ones(1).cuda())
    return f"{trains(Convolutional)}; channels last: {trains(channels_last, [torch.float32])}"


@check
def recurrent():
    networks = (
        Recurrent,
        partial(Recurrent, proj_size=3),
        partial(Recurrent, nn.GRU),
        partial(Recurrent, nn.RNN, bias=False),
    )
    return "; ".join(trains(network, [torch.float32]) for network in networks)


@check
def cudnn_operators():
    """The other ways in which PyTorch reaches cuDNN."""

    def both_ways(function, *inputs):
        output = function(*(tensor.requires_grad_() for tensor in inputs))
        return [output.detach(), *torch.autograd.grad(output, inputs, output.detach())]

    def searching(x, w):
        with torch.backends.cudnn.flags(enabled=True, benchmark=True):
            return functional.conv2d(x, w)

    def ctc(x):
        labels = torch.tensor([1, 2, 2, 3, 1], dtype=torch.int32)
        return functional.ctc_loss(x.log_softmax(2), labels, (6, 6), (3, 2))

    cases = [
        (ctc, (6, 2, 4)),
        (partial(functional.conv1d, stride=2), (2, 3, 9), (4, 3, 3)),
        (partial(functional.conv_transpose3d, stride=2, output_padding=1), (1, 2, 2, 3, 2), (2, 3, 2, 2, 3)),
        (searching, (1, 2, 5, 5), (3, 2, 3, 3)),
        (partial(functional.grid_sample, align_corners=True), (2, 3, 4, 5), (2, 3, 3, 2)),
    ]
    for function, *shapes in cases:
        inputs = list(map(torch.randn, shapes))
        compare(both_ways(function, *(tensor.cuda() for tensor in inputs)), both_ways(function, *inputs))


@check
def resnet():
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    image = torch.randn(1, 3, 32, 32)
    return compare([resnet18({k: v.cuda() for k, v in weights.items()}, image.cuda())], [resnet18(weights, image)])


def on_both(function, *inputs):
    for x in inputs:
        torch.testing.assert_close(function(x.cuda()), function(x), rtol=1e-4, atol=1e-4, check_device=False)


@check
def fft():
    on_both(torch_maths.transforms, torch.randn(2, 4, 6, dtype=torch.complex64))


@check
def linalg():
    """Some of these load MAGMA, whose PTX is for a later capability than PyTorch's own."""
    for function in torch_maths.systems, torch_maths.decompositions:
        on_both(function, torch.randn(4, 4), torch.randn(2, 4, 4, dtype=torch.complex64))


@check
def sparse():
    on_both(torch_maths.sparse_products, torch.randn(4, 4))


def sweep(kind, needed):
    """A run that is stopped, or that falls short, is taken up again after the operators that matched."""
    record = CLIENTS / f"matched-{kind}-{DEVICE}.txt"
    matched, failed = set(record.read_text().split()) if record.exists() else set(), set()
    while True:
        before = len(matched | failed)
        command = [sys.executable, "-B", Path(__file__).with_name("torch_operators.py"), kind, *matched, *failed]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as worker, record.open("a", 1) as file:
            for line in worker.stdout:
                name, _, verdict = line.rstrip().partition(" ")
                if verdict == "ok":
                    matched.add(name)
                    print(name, file=file)
                else:
                    failed.add(name)
                    print(" ", name, verdict or "ended the process", flush=True)
        if not worker.returncode or len(matched | failed) == before:
            break
    summary = f"{len(matched)} of {len(matched | failed)} match"
    assert len(matched) >= needed, summary
    record.unlink()
    return summary


@check
def operators():
    return sweep("values", 540)


@check
def other_operators():
    return sweep("others", 129)


@check
def gradients():
    return sweep("gradients", 150)


@check
def first_result():
    """Measures a warm start, with the import: the least processor time of three, and that run's peak memory."""
    script = """
import os, re
x = torch.ones(64, 64, device="{}")
assert (x @ x + 1).sum().item() == 65 * 64 * 64
print(sum(os.times()[:4]), int(re.search(r"VmHWM:(.*)kB", open("/proc/self/status").read())[1]) / 1024)
"""

    def measure(device):
        runs = (run_python(script.format(device)).stdout.split() for _ in range(3))
        return "{}: {:.2f} s and {:.0f} MiB".format(device, *min(tuple(map(float, run)) for run in runs))

    return f"{measure('cuda')}; {measure('cpu')}"


if __name__ == "__main__":
    torch.manual_seed(1)
    main()
