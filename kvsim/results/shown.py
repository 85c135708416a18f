"""How results show themselves in a notebook, which asks the object. This one import points up."""

lazy from kvsim.views.html import document_of, render


class Shown:
    def _repr_html_(self) -> str:
        return render(document_of(self), brief=True)
