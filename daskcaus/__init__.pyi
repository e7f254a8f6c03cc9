from .bags.collection import Bags as Bags
from .bags.collection import open_bags as open_bags
from .cluster.connection import connect as connect
from .cluster.jobs import submit as submit
from .errors import DaskcausError as DaskcausError
from .errors import DaskcausWarning as DaskcausWarning
from .tables.reading import read_table as read_table
