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


def measure(model, bags, label, prototypes):
    """Some of these prototypes' instances, their correlation with the label, and their removal's effect."""
    shares = model.transform(bags, pooling="fraction")[:, prototypes]
    present = shares.sum(axis=1) > 0
    fall = model.predict_proba(bags[present]) - model.what_if(bags[present], remove=prototypes)
    nearest = model.exemplars(bags, prototypes[shares.sum(axis=0).argmax()], n=40)[::10]
    images = [bags.loc[row.bag][row.position].reshape(8, 8) for row in nearest.itertuples()]
    strip = np.hstack([np.pad(image, ((0, 0), (0, 1))) for image in images])
    return strip, np.corrcoef(present, bags.labels[label])[0, 1], fall[label].mean()


def main(folder):
    model, bags = dc.load(folder / "digits.model"), dc.open_bags(folder / "digits.zarr")
    digits = digits_of_prototypes(model)
    plt.rcParams.update({"font.size": 9, "text.color": INK})
    figure, axes = plt.subplots(
        1, 3, figsize=(7.6, 2.7), sharey=True, width_ratios=[1.2, 1, 1], layout="constrained"
    )
    kinds, correlations, effects = axes
    for place, (label, pair) in enumerate(DIGIT_TRUTH.items()):
        named = set(digits[model.causes_.loc[model.causes_["label"] == label, "prototype"]])
        kinds.text(-2.6, 2.5 * place + 0.5, label, weight="bold", va="center")
        for y, digit in zip(2.5 * place + np.arange(2), pair, strict=True):
            strip, *values = measure(model, bags, label, np.flatnonzero(digits == digit).tolist())
            verdict, colour = ("named as cause", BLUE) if digit in named else ("not named", GREY)
            kinds.imshow(strip, cmap="gray_r", extent=(0, 3.8, y + 0.43, y - 0.43), aspect="auto")
            kinds.text(4, y, verdict, color=colour, va="center")
            for ax, value in zip([correlations, effects], values, strict=True):
                ax.bar_label(ax.barh(y, value, 0.7, color=colour), [f"{value:z.2f}"], padding=3)
    titles = ["Label and kind of instance", "Correlation with the label", "Effect of removing them"]
    for ax, title in zip(axes, titles, strict=True):
        ax.set(xlim=(-2.6, 8.6) if ax is kinds else (0, 1.15), ylim=(6.6, -0.6), xticks=[], yticks=[])
        ax.set_title(title, loc="left", size=10)
        open_frame(ax, *[] if ax is kinds else ["left"])
    figure.savefig(full := io.BytesIO(), dpi=130)
    Image.open(full).convert("RGB").quantize(64).save(Path(__file__).with_name("causes.png"), optimize=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
