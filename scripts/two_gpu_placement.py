"""Compare ways to use two GPUs, or two logical CPUs without them. Options are NAME=VALUE."""

import sys

import tensorflow as tf
from rich.console import Console
from rich.table import Table

import tfhydro
from tfhydro.devices import Layout, configure

if len(tf.config.list_physical_devices("GPU")) >= 2:
    first, second = "GPU:0", "GPU:1"
else:
    configure(virtual_cpus=2)
    first, second = "CPU:0", "CPU:1"

layouts = {
    "one device": Layout([first]),
    "flow apart": Layout([first], placement={"flow": second}),
    "electrons apart": Layout([first], placement={"wavefunction": second, "fisher": second}),
    "batch split": Layout([first, second]),
}
config = tfhydro.Config(**dict(option.split("=", 1) for option in sys.argv[1:]))
table = Table("layout", "ms per sample", "compile s", f"computed on {second}")
for name, layout in layouts.items():
    report = tfhydro.bench(tfhydro.Model(config, layout=layout), steps=3)
    moved = [block for block, devices in layout.observed().items() if second in devices]
    table.add_row(
        name, f"{report['ms_per_sample']:.2f}", f"{report['compile_s']:.0f}", ", ".join(moved)
    )
Console().print(table)
