"""Generated data whose truth is known."""

from .paper_system import paper_system
from .planted_digits import digit_bags
from .planted_documents import document_bags
from .planted_tables import make_customer_table as customer_table
from .planted_tables import make_planted_table as planted_table

__all__ = ["customer_table", "digit_bags", "document_bags", "paper_system", "planted_table"]
