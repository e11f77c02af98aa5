"""scikit-build-core builds what is shipped, and setuptools the editable install.

In a checkout, make builds the C++. And scikit-build-core's editable install would put the checkout
before PYTHONPATH, which is how tests swap in another build of the data plane.
"""

from scikit_build_core.build import (
    build_sdist,
    build_wheel,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
    prepare_metadata_for_build_wheel,
)
from setuptools.build_meta import build_editable

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_wheel",
]
