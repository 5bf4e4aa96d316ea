"""Draws bandwidth against size from the memory benchmark's output: plot.py OUT.svg < OUTPUT"""

import collections
import re
import sys

import matplotlib.pyplot as plt

series = collections.defaultdict(list)
for way, size, name, time in re.findall(r"RESULT (\w+) of (\d+) bytes: ([\w-]+): ([\d.]+) ns", sys.stdin.read()):
    series[way, name].append((int(size), int(size) / float(time)))

plt.rcParams["svg.fonttype"] = "none"
figure, panels = plt.subplots(1, 2, figsize=(9, 3.4), sharey=True, layout="constrained")
for panel, way in zip(panels, ["upload", "download"]):
    for name, label, style in [("pinned", "raw, pinned memory", "k:"), ("cuda-core", "cuda-core, a slice", "-"), ("cudarc", "cudarc, a slice", "--")]:
        panel.plot(*zip(*series[way, name]), style, label=label)
    panel.set(title=way.capitalize(), xscale="log")
    panel.set_xticks([4, 1 << 10, 1 << 20, 1 << 30], ["4 B", "1 KiB", "1 MiB", "1 GiB"])
    panel.minorticks_off()
    panel.grid(alpha=0.3)
panels[0].set_ylabel("GB/s")
panels[0].legend()
figure.savefig(sys.argv[1], metadata={"Date": None, "Creator": None})
