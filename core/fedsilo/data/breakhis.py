"""What a BreakHis file name says, such as SOB_M_DC-14-2523-400-012.png."""

import re
from typing import NamedTuple

_SUBTYPES = {
    "B_A": "adenosis",
    "B_F": "fibroadenoma",
    "B_PT": "phyllodes_tumor",
    "B_TA": "tubular_adenoma",
    "M_DC": "ductal_carcinoma",
    "M_LC": "lobular_carcinoma",
    "M_MC": "mucinous_carcinoma",
    "M_PC": "papillary_carcinoma",
}
_NAME = re.compile(
    rf"SOB_({'|'.join(_SUBTYPES)})[-_](\d+-\d+)[A-Z]*-(40|100|200|400)-\d+[^/]*$", re.IGNORECASE
)
TUMOUR_CLASSES = ("benign", "malignant")


class BreakHisName(NamedTuple):
    tumour_class: str
    subtype: str
    patient: str
    """The year and case number. Slides of one case differ in their last letters or subtype."""
    magnification: int


def parse_name(path: str) -> BreakHisName | None:
    match = _NAME.search(path)
    if match is None:
        return None
    code = match[1].upper()
    return BreakHisName(TUMOUR_CLASSES[code[0] == "M"], _SUBTYPES[code], match[2], int(match[3]))
