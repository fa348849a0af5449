"""Training with a common mistake: it keeps every step's output on the GPU."""

import itertools

import torch

model = torch.nn.Sequential(*(torch.nn.Linear(8192, 8192) for _ in range(4))).cuda().bfloat16()
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
batch = torch.randn(4096, 8192, device="cuda", dtype=torch.bfloat16)
outputs = []
for step in itertools.count():
    output = model(batch)
    loss = output.square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    outputs.append(output[:1024].detach().clone())
    if step % 100 == 0:
        print(f"step {step} loss {loss.item():.4f}", flush=True)
