"""CPU time and memory of listing a ten-phase 512 x 512 x 300 CT series, and of reading one phase.

    python -m benchmarks.dicom_phases

It writes 1.6 GB to the temporary directory. Each step runs in a fresh process, whose imports are not timed.
SimpleITK's series reader is the peer. It cannot separate the phases, so it is given the file names of one.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk

from lashape.io.dicom.series import list_dicom_contents
from lashape.io.images import read_image

PHASE_PERCENTS = range(5, 100, 10)
SELECTED_PERCENT = 75
SLICE_COUNT, MATRIX_SIZE = 300, 512
# Clinical headers have about this many elements, most of which no reader needs.
PRIVATE_ELEMENT_COUNT = 80


def write_series(directory: Path) -> None:
    """Write one Siemens-style series, in which only ScanOptions tells the phases apart."""
    dataset = pydicom.Dataset()
    dataset.preamble = bytes(128)
    dataset.file_meta = pydicom.dataset.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    dataset.update({"SOPClassUID": pydicom.uid.CTImageStorage, "Modality": "CT", "SeriesInstanceUID": "1.2.3"})
    dataset.update({"ImageOrientationPatient": [1, 0, 0, 0, 1, 0], "PixelSpacing": [0.4, 0.4], "SeriesNumber": 7})
    dataset.update({"Rows": MATRIX_SIZE, "Columns": MATRIX_SIZE, "RescaleSlope": 1, "RescaleIntercept": -1024})
    dataset.update({"SamplesPerPixel": 1, "PhotometricInterpretation": "MONOCHROME2", "PixelRepresentation": 0})
    dataset.update({"BitsAllocated": 16, "BitsStored": 12, "HighBit": 11})
    block = dataset.private_block(0x0019, "BENCHMARK", create=True)
    for offset in range(PRIVATE_ELEMENT_COUNT):
        block.add_new(offset, "LO", "value")
    for percent in PHASE_PERCENTS:
        dataset.ScanOptions = f"TP{percent}PC0688"
        dataset.PixelData = np.full((MATRIX_SIZE, MATRIX_SIZE), 1024 + percent, "<u2").tobytes()
        for index in range(SLICE_COUNT):
            dataset.SOPInstanceUID = f"1.2.3.{percent}.{index + 1}"
            dataset.InstanceNumber = index + 1
            dataset.ImagePositionPatient = [-100, -250, 0.5 * index]
            dataset.save_as(directory / f"{percent:02}_{index:03}.dcm")


def list_phases(directory: Path) -> None:
    phase_percents = [volume.phase_percent for volume in list_dicom_contents(directory).volumes]
    assert phase_percents == list(PHASE_PERCENTS), phase_percents


def list_and_read_phase(directory: Path) -> None:
    check_image(read_image(directory, str(SELECTED_PERCENT)))


def list_with_simpleitk(directory: Path) -> None:
    assert len(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(directory))) == len(PHASE_PERCENTS) * SLICE_COUNT


def list_and_read_with_simpleitk(directory: Path) -> None:
    list_with_simpleitk(directory)
    check_image(sitk.ReadImage(sorted(map(str, directory.glob(f"{SELECTED_PERCENT}_*")))))


def check_image(image: sitk.Image) -> None:
    assert image.GetSize() == (MATRIX_SIZE, MATRIX_SIZE, SLICE_COUNT)
    assert (sitk.GetArrayViewFromImage(image)[:, 0, 0] == SELECTED_PERCENT).all()


STEPS: dict[str, Callable[[Path], None]] = {
    step.__name__: step
    for step in (list_phases, list_with_simpleitk, list_and_read_phase, list_and_read_with_simpleitk)
}


def read_process_counter(file_name: str, key: str) -> int:
    """Read an integer from a file in /proc/self, which exists on Linux only."""
    lines = Path("/proc/self", file_name).read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{key}:"))


def measure_step(name: str, directory: Path) -> dict[str, float]:
    start_kb, start_bytes = read_process_counter("status", "VmRSS"), read_process_counter("io", "rchar")
    start_seconds = time.process_time()
    STEPS[name](directory)
    return {
        "cpu_seconds": round(time.process_time() - start_seconds, 2),
        "peak_memory_mb": round((read_process_counter("status", "VmHWM") - start_kb) * 1024 / 1e6),
        "read_mb": round((read_process_counter("io", "rchar") - start_bytes) / 1e6),
    }


def main() -> None:
    if len(sys.argv) == 3:
        print(json.dumps(measure_step(sys.argv[1], Path(sys.argv[2]))))
        return
    with tempfile.TemporaryDirectory() as directory:
        write_series(Path(directory))
        for name in STEPS:
            command = [sys.executable, "-m", "benchmarks.dicom_phases", name, directory]
            print(
                name, subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout, end="", flush=True
            )


if __name__ == "__main__":
    main()
