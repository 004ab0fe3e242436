"""MIMIC-IV's lab items as LOINC codes. Its names alone are ambiguous: "Creatinine" may be of urine or of ascites."""

LOINC_OF_ITEM = {
    "50809": "2339-0",
    "50852": "4548-4",
    "50862": "1751-7",
    "50882": "1963-8",
    "50893": "17861-6",
    "50904": "2085-9",
    "50905": "13457-7",
    "50906": "18262-6",
    "50907": "2093-3",
    "50912": "2160-0",
    "50931": "2345-7",
    "50970": "2777-1",
    "50971": "2823-3",
    "50983": "2951-2",
    "51000": "2571-8",
    "51006": "3094-0",
    "51007": "3084-1",
    "51070": "9318-7",
    "51099": "2890-2",
    "51222": "718-7",
}
"""Model-labelled from `d_labitems`. Any other item keeps its number as a local code."""
