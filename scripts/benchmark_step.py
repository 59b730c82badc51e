"""Time the tf.function training step. Options are NAME=VALUE, such as n=32 batchsize=64."""

import sys

import tfhydro

config = tfhydro.Config(**dict(option.split("=", 1) for option in sys.argv[1:]))
report = tfhydro.bench(config, steps=5)

print(f"compilation  {report['compile_s']:8.1f} s")
print(f"step         {report['ms_per_sample']:8.2f} ms per sample")
print(f"peak memory  {report['peak_rss_mb']:8.0f} MB")
for name, stage in report["stages"].items():
    print(f"  {name:20}{stage['ms_per_sample']:8.2f} ms per sample on {stage['device']}")
