"""A file to a family of operators. Importing them fills the table of patterns."""

from . import convolution as convolution
from . import elementwise as elementwise
from . import gathers as gathers
from . import normalization as normalization
from . import pooling as pooling
from . import products as products
from . import quantization as quantization
from . import recurrent as recurrent
from . import reductions as reductions
from . import resizing as resizing
from . import scatters as scatters
from . import shapes as shapes
from . import slices as slices
