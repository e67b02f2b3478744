"""What the training commands share: their options, the time-budgeted loop, checkpoints and the manifest."""

import argparse
import shlex
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from benchmarks.training.unet import TorchUNet
from lashape.nn.manifest import NetworkRecord, compute_weights_checksum, read_manifest, update_manifest

_REPORT_INTERVAL_S = 30


def make_argument_parser(description: str, default_minutes: float) -> argparse.ArgumentParser:
    """Make a parser with the options of every training command."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--minutes", type=float, default=default_minutes, help="time budget, including start-up")
    parser.add_argument("--output", type=Path, default=Path("build/training"), help="output directory")
    parser.add_argument("--resume", type=Path, help="checkpoint to start from")
    parser.add_argument("--seed", type=int, default=0)
    return parser


class TrainingSession:
    """One run of a training command. It moves `networks` to the GPU if there is one.

    Args:
        arguments: The options from `make_argument_parser`.
        module_name: The module that was run, for the manifest.
        networks: The networks to train and save, by name. The first names the checkpoint.
        is_continued: Whether they start from the shipped weights, whose training record the manifest then includes.
    """

    def __init__(
        self,
        arguments: argparse.Namespace,
        module_name: str,
        networks: dict[str, TorchUNet],
        is_continued: bool = False,
    ) -> None:
        self._deadline = time.monotonic() + 60 * arguments.minutes
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        torch.backends.cudnn.benchmark = True
        torch.manual_seed(arguments.seed)
        self._networks = torch.nn.ModuleDict(networks).to(self.device)
        self._output_directory = arguments.output
        self._output_directory.mkdir(parents=True, exist_ok=True)
        self._commands = [shlex.join(["python", "-m", module_name, *sys.argv[1:]])]
        self._sample_count = 0
        if is_continued:
            shipped = read_manifest()[next(iter(networks))]
            self._commands = shipped.commands + self._commands
            self._sample_count = shipped.sample_count
        if arguments.resume:
            checkpoint = torch.load(arguments.resume, self.device)
            self._networks.load_state_dict(checkpoint["state"])
            self._commands = checkpoint["commands"] + self._commands
            self._sample_count = checkpoint["sample_count"]

    def run(
        self, run_step: Callable[[float], Tensor], batch_size: int, data: str, validate: Callable[[], str] = str
    ) -> None:
        """Train until the deadline, and save the networks periodically.

        Args:
            run_step: Takes the progress, from 0 to 1, trains on one batch and returns the loss.
            batch_size: Samples in each batch.
            data: Description of the training data, for the manifest.
            validate: Returns validation scores to print with each report.
        """
        run_step(0)  # The first step compiles and tunes kernels, so it lies outside the schedule.
        start = time.monotonic()
        if start >= self._deadline:
            raise SystemExit("Start-up used the whole time budget. Increase --minutes.")
        while (report_start := time.monotonic()) < self._deadline:
            losses = []
            while (now := time.monotonic()) < min(self._deadline, report_start + _REPORT_INTERVAL_S) or not losses:
                losses.append(run_step((now - start) / (self._deadline - start)))
            self._sample_count += batch_size * len(losses)
            loss = torch.stack(losses).mean()
            print(f"{now - start:.0f} s, {self._sample_count} samples: loss {loss:.4f} {validate()}", flush=True)
            self._save(data)

    def _save(self, data: str) -> None:
        state = {
            name: values.half() for name, values in self._networks.state_dict().items() if values.is_floating_point()
        }
        checkpoint = {"state": state, "commands": self._commands, "sample_count": self._sample_count}
        torch.save(checkpoint, self._output_directory / f"{next(iter(self._networks))}.pt")
        device_name = torch.cuda.get_device_name() if self.device.type == "cuda" else "CPU"
        shipped = read_manifest()
        for name, network in self._networks.items():
            path = self._output_directory / f"{name}.npz"
            network.save_weights(path)
            version = shipped[name].version + 1 if name in shipped else 1
            record = NetworkRecord(
                version, compute_weights_checksum(path), data, self._commands, self._sample_count, device_name
            )
            update_manifest(self._output_directory, name, record)
