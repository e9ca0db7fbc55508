"""What every estimator has, whether it fits one network or several."""

from dataclasses import replace
from html import escape
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from penprec.estimators import storage
from penprec.moments.chunked import Chunked
from penprec.moments.methods import allows_nan, is_precomputed, with_covariates
from penprec.moments.table import is_chunked
from penprec.penalties.base import Parameters


class Estimator(BaseEstimator):
    """An estimator with frozen penalties and a `solution_`, which can be saved.

    Subclasses are dataclasses, which writes the constructor that scikit-learn requires.
    """

    solution_: Any
    #: The attributes that a fit sets, besides those that end in an underscore.
    _FITTED: ClassVar[tuple[str, ...]] = ()
    #: Set on the refits of a resampling method, which reads nothing but the final estimate.
    _is_resample = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = allows_nan(getattr(self, "covariance", None))
        return tags

    @property
    def _method(self) -> Any:
        """The value of `covariance`, for the estimators that have none too."""
        covariance = getattr(self, "covariance", None)
        return "empirical" if covariance is None else covariance

    def _input(self, X: Any, covariates: Any) -> Any:
        """Forget the last fit, so that a failure leaves none, and attach the covariates."""
        self._forget_fit()
        if is_chunked(X) and not is_precomputed(self._method):
            return Chunked(X, covariates)
        return with_covariates(X, covariates, self._method)

    def _forget_fit(self) -> None:
        if lost := [
            key
            for key, each in vars(self).items()
            if type(each) is storage.Unsaved and key[-1] != "_"
        ]:
            raise ValueError(
                f"The file did not hold {lost}, which are code. Pass them to set_params."
            )
        for name in [name for name in vars(self) if name[-1] == "_" or name in self._FITTED]:
            delattr(self, name)

    def set_params(self, **params: Any) -> Self:
        """Set parameters. `penalty__alpha` and the like swap in a copy of the frozen penalty."""
        for key in [key for key in params if "__" in key]:
            owner, *path = key.split("__")
            if isinstance(value := params.get(owner, getattr(self, owner, None)), Parameters):
                params[owner] = _with_parameter(value, path, params.pop(key))
        return super().set_params(**params)

    def __sklearn_is_fitted__(self) -> bool:
        return "solution_" in vars(self)

    def _repr_html_inner(self) -> str:
        """Show a fitted model's summary in a notebook, above scikit-learn's diagram."""
        summary = f"<pre>{escape(self.summary())}</pre>" if self.__sklearn_is_fitted__() else ""
        return summary + super()._repr_html_inner()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        bundle = super()._repr_mimebundle_(**options)
        if self.__sklearn_is_fitted__():
            bundle["text/plain"] = str(self.summary())
        return bundle | ({"text/html": self._repr_html_inner()} if "text/html" in bundle else {})

    def summary(self) -> str:
        raise NotImplementedError

    def _get_fitted_attr_html(self, doc_link: str = "") -> Any:
        # scikit-learn's display reads every property, and so would build the dense matrices.
        stored = BaseEstimator()
        vars(stored).update(vars(self))
        return stored._get_fitted_attr_html(doc_link)

    def save(self, path: Any) -> None:
        """Write the fitted model to a file that `penprec.load` reads, in this and later versions.

        The file holds no pickle, no rows and no S. A parameter that is code, such as a function or
        a splitter, is stored as its description: set it again before you refit.

        Parameters
        ----------
        path : str or path-like
            The file. One that exists is replaced only once the new one is whole.
        """
        check_is_fitted(self)
        storage.save(self, path)

    def _stored_state(self) -> dict[str, Any]:
        theirs = "_sklearn_version", "_metadata_request"
        state: Any = self.__getstate__()
        return {key: each for key, each in state.items() if key not in theirs}

    @property
    def _solution(self) -> Any:
        check_is_fitted(self)
        return self.solution_

    @property
    def existence_(self) -> Any:
        """The `Report` on why the estimate exists."""
        return self._solution.existence


def _with_parameter(owner: Any, path: list[str], value: Any) -> Any:
    name, *rest = path
    valid = list(owner.get_params(deep=False)) if isinstance(owner, Parameters) else []
    if name not in valid:
        raise ValueError(
            f"Invalid parameter {name!r} for {owner!r}. Valid parameters are: {valid}."
        )
    return replace(
        owner, **{name: _with_parameter(getattr(owner, name), rest, value) if rest else value}
    )
