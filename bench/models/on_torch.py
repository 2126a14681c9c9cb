"""The same models on PyTorch, channels last, eager or compiled."""

import torch

# isort: split
import catalogue

import measure
import predictors


def to_tensor(array):
    tensor = torch.tensor(array)
    return tensor.to(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor


def assign(parameter, values):
    parameter.data = to_tensor(values).to(parameter.dtype)


def built(name: str) -> torch.nn.Module:
    torch.set_default_dtype(torch.float64 if name.startswith("fourier") else torch.float32)
    return catalogue.seeded(catalogue.CASES[name].build(), assign, transposes_linear=False)


if __name__ == "__main__":
    options = measure.options()
    case, model = catalogue.CASES[options.case], built(options.case)
    if case.loss:
        if options.mode == "compile":
            case = case._replace(loss=torch.compile(case.loss, dynamic=False))
        settings = {"fused": True} if case.optimizer == "Adam" else {}
        optimizer = getattr(torch.optim, case.optimizer)(model.parameters(), 1e-3, **settings)
        catalogue.time_training(
            model, case, optimizer, to_tensor, optimizer.zero_grad, options.seconds
        )
    else:
        inputs, run = case.batch(), predictors.on_torch(model, options)
        measure.report(
            lambda: run(*inputs), lambda: measure.fingerprint(run(*inputs)), options.seconds
        )
