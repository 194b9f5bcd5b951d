"""Trains a small language model with the exported loss and with torch's. `ship_an_op.py` runs it."""

import copy
import importlib.util

import torch
import torch.nn.functional as F
from fused_loss import linear_cross_entropy

WORDS, WIDTH, TOKENS, STEPS = 8192, 256, 2048, 100

assert importlib.util.find_spec("tileworkbench") is None
torch.manual_seed(0)
successor = torch.randperm(WORDS, device="cuda")
batches = torch.randint(WORDS, (STEPS, TOKENS), device="cuda")
initial = torch.nn.Sequential(
    torch.nn.Embedding(WORDS, WIDTH), torch.nn.Linear(WIDTH, WIDTH), torch.nn.Linear(WIDTH, WORDS, bias=False)
).cuda()


def plain(x, weight, target):
    return F.cross_entropy((x @ weight.T).float(), target, reduction="none")


def train(loss_of):
    """The loss at each step of learning which word follows each."""
    model, losses = copy.deepcopy(initial), []
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    for tokens in batches:
        optimizer.zero_grad()
        loss = loss_of(model[:2](tokens).bfloat16(), model[2].weight.bfloat16(), successor[tokens]).mean()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return torch.stack(losses)


expected = train(plain)
compiled = torch.compile(linear_cross_entropy, fullgraph=True, backend="aot_eager")
x, weight = (torch.randn(n, WIDTH, device="cuda").bfloat16().requires_grad_() for n in (TOKENS, WORDS))
graphed = torch.cuda.make_graphed_callables(linear_cross_entropy, (x, weight, batches[0].clone()))
print(f"torch: loss {expected[0]:.3f} to {expected[-1]:.4f}")
for name, function in {"exported": linear_cross_entropy, "compiled": compiled, "graphed": graphed}.items():
    losses = train(function)
    gap = (losses - expected).abs().max()
    print(f"{name}: loss {losses[0]:.3f} to {losses[-1]:.4f}, at most {gap:.4f} from torch's")
    assert losses[-1] < 0.1 * losses[0] and torch.allclose(losses, expected, rtol=0.02, atol=0.01)

try:
    linear_cross_entropy(x[:, :100], weight[:, :100], batches[0])
except LookupError as error:
    print(f"Another signature: {error}")
else:
    raise AssertionError("A width of 100 was never exported.")
