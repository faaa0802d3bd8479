from .by_region import regions as regions
from .by_region import regions_beside as regions_beside
from .models import coefficients as coefficients
from .models import residuals as residuals
from .style import save as save
