"""The engine that runs whole chains on a GPU, many to a launch."""

DEVICES = ("cpu", "gpu", "emulated-gpu")


def worker_of(device: str) -> str:
    """What a rank keeps busy."""
    return "core" if device == "cpu" else "GPU"
