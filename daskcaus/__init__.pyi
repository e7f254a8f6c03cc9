from .cluster.connection import connect as connect
from .errors import DaskcausError as DaskcausError
from .errors import DaskcausWarning as DaskcausWarning
from .tables.reading import read_table as read_table
