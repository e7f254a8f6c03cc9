"""Generated data whose truth is known."""

from .customers import customer_table
from .digits import digit_bags
from .documents import document_bags
from .paper import paper_system
from .planted import planted_table
from .tissue import tissue_images
from .tumours import tumour_cohort

__all__ = [
    "customer_table",
    "digit_bags",
    "document_bags",
    "paper_system",
    "planted_table",
    "tissue_images",
    "tumour_cohort",
]
