from .errors import DaskcausError as DaskcausError
from .errors import DaskcausWarning as DaskcausWarning
