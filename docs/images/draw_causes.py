"""Draw the README's picture from the demo's output.

daskcaus demo -o out/demo && python docs/images/draw_causes.py out/demo
"""

import io
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image

import daskcaus as dc
from daskcaus.datasets.digits import DIGIT_TRUTH, digits_of_prototypes
from daskcaus.report.style import BLUE, GREY, INK, open_frame


def measure(bags, assigned, label, kind):
    """A kind's first few instances, and its correlation with the label."""
    own = assigned.index[assigned["kind"] == kind]
    images = [bags.loc[bag][position].reshape(8, 8) for bag, position in own[:4]]
    strip = np.hstack([np.pad(image, ((0, 0), (0, 1))) for image in images])
    return strip, np.corrcoef(bags.ids.isin(own.get_level_values("bag")), bags.labels[label])[0, 1]


def main(folder):
    model, bags = dc.load(folder / "digits.model"), dc.open_bags(folder / "digits.zarr")
    assigned, digits = model.assign(bags), digits_of_prototypes(model)
    # A digit may be several kinds. The one that goes most clearly with the label stands for it.
    rows = model.effects_.sort_values("marginal_p_value")
    rows["digit"] = rows["kind"].map(model.kinds_["prototypes"].map(lambda own: digits[own[0]]))
    rows = rows.drop_duplicates(["label", "digit"]).set_index(["label", "digit"])
    plt.rcParams.update({"font.size": 9, "text.color": INK})
    figure, axes = plt.subplots(
        1, 3, figsize=(7.6, 2.7), sharey=True, width_ratios=[1.2, 1, 1], layout="constrained"
    )
    kinds, correlations, effects = axes
    for place, (label, pair) in enumerate(DIGIT_TRUTH.items()):
        kinds.text(-2.6, 2.5 * place + 0.5, label, weight="bold", va="center")
        for y, digit in zip(2.5 * place + np.arange(2), pair, strict=True):
            row = rows.loc[label, digit]
            strip, correlation = measure(bags, assigned, label, row["kind"])
            colour = BLUE if row["verdict"] == "cause" else GREY
            kinds.imshow(strip, cmap="gray_r", extent=(0, 3.8, y + 0.43, y - 0.43), aspect="auto")
            kinds.text(4, y, row["verdict"], color=colour, va="center")
            correlations.bar_label(
                correlations.barh(y, correlation, 0.7, color=colour), fmt="%.2f", padding=3
            )
            effects.barh(y, row["effect"], 0.7, color=colour)
            effects.plot([row["effect_low"], row["effect_high"]], [y, y], color=INK, lw=0.9)
            effects.text(max(row["effect_high"], 0) + 0.03, y, f"{row['effect']:z.2f}", va="center")
    titles = ["Label and kind of instance", "Correlation with the label", "Effect of removal, 95% interval"]
    for ax, title in zip(axes, titles, strict=True):
        ax.set(xlim=(-2.6, 7) if ax is kinds else (-0.1, 1.15), ylim=(6.6, -0.6), xticks=[], yticks=[])
        ax.set_title(title, loc="left", size=10)
        open_frame(ax, *[] if ax is kinds else ["left"])
        ax.spines["left"].set_position("zero")
    figure.savefig(full := io.BytesIO(), dpi=130)
    Image.open(full).convert("RGB").quantize(64).save(Path(__file__).with_name("causes.png"), optimize=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
