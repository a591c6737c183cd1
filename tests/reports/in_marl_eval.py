"""Run by marl-eval's own Python on a marl-eval.json. It prints what marl-eval makes of it."""

import json
import sys

from marl_eval.plotting_tools import plotting
from marl_eval.utils import data_processing_utils as processing
from marl_eval.utils.diagnose_data_errors import DiagnoseData


def lines(axes):
    return {x.get_label(): x.get_xydata().tolist() for x in axes.lines if x.get_label()[0] != "_"}


with open(sys.argv[1]) as file:
    raw = json.load(file)
processed = processing.data_process_pipeline(raw, ["return"])
absolute, curves = processing.create_matrices_for_rliable(processed, "covey", ["return"])
single = plotting.plot_single_task(processed, "covey", "spread", "return", [])
pooled, _, _ = plotting.sample_efficiency_curves(curves, "info_won", ["return"])
found = {
    "valid": DiagnoseData(raw).check_data()["covey"],
    "single": lines(single),
    "pooled": lines(pooled),
    "absolute": {name: x.tolist() for name, x in absolute["mean_info_won"].items()},
}
print(json.dumps(found))
