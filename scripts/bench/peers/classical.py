"""A Gaussian mixture, two kernel estimates and a vine copula.

Each takes training rows, and chooses its smoothing from them alone.
"""

import numpy as np
from scipy.stats import gaussian_kde
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.mixture import GaussianMixture

from bench.peers.fitted import Fitted
from mpimap.arrays import Floats

MIXTURE_SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
KERNEL_WIDTHS = np.geomspace(0.005, 1.5, 16)


def gaussian_mixture(train: Floats) -> Fitted:
    """scikit-learn's full-covariance mixture, grown until three sizes in a row fail to validate."""
    centre, spread = train.mean(0), train.std(0)
    standard = (train - centre) / spread
    fitting, validation = np.split(standard, [4 * len(train) // 5])
    scores: list[float] = []
    for size in (size for size in MIXTURE_SIZES if size <= len(fitting)):
        scores.append(GaussianMixture(size, random_state=0).fit(fitting).score(validation))
        if len(scores) - np.argmax(scores) > 3:
            break
    model = GaussianMixture(MIXTURE_SIZES[np.argmax(scores)], random_state=0).fit(standard)
    return Fitted(
        lambda x: model.score_samples((x - centre) / spread) - np.log(spread).sum(),
        lambda n: centre + spread * model.sample(n)[0],
    )


def _kernel_logpdfs(points: Floats, centres: Floats, widths: Floats) -> Floats:
    """Log densities of spherical Gaussian kernel estimates: a row per point, a column per width."""
    rates = 0.5 / widths**2
    norms = np.square(centres).sum(1)
    blocks = []
    for block in np.split(points, range(16, len(points), 16)):
        squares = euclidean_distances(block, centres, Y_norm_squared=norms, squared=True)
        nearest = squares.min(1, keepdims=True)
        squares -= nearest
        # The floor keeps exp away from its slow path for results that underflow.
        sums = [np.exp((-rate * squares).clip(min=-50)).sum(1) for rate in rates]
        blocks.append(np.log(sums).T - rates * nearest)
    count, dimension = centres.shape
    return np.concatenate(blocks) + dimension / 2 * np.log(rates / np.pi) - np.log(count)


def kernel_validated(train: Floats) -> Fitted:
    """A Gaussian kernel estimate of the whitened rows, its width validated on up to 1,000."""
    centre = train.mean(0)
    whitener = np.linalg.inv(np.linalg.cholesky(np.atleast_2d(np.cov(train.T)))).T
    white = (train - centre) @ whitener
    validation, fitting = np.split(white, [min(1000, len(train) // 5)])
    width = KERNEL_WIDTHS[[_kernel_logpdfs(validation, fitting, KERNEL_WIDTHS).mean(0).argmax()]]
    log_jacobian = np.linalg.slogdet(whitener).logabsdet
    return Fitted(
        lambda x: _kernel_logpdfs((x - centre) @ whitener, white, width)[:, 0] + log_jacobian
    )


def kernel_scott(train: Floats) -> Fitted:
    """SciPy's kernel estimate, with its default width."""
    estimate = gaussian_kde(train.T)
    return Fitted(lambda x: estimate.logpdf(x.T))


class _KernelMargin:
    """One column's kernel estimate, with its distribution function tabulated."""

    def __init__(self, column: Floats) -> None:
        head, reach = column[:20_000], 3 * column.std()
        self.estimate = gaussian_kde(head, bw_method=0.5 * len(head) ** -0.2)
        self.knots = np.union1d(
            np.quantile(column, np.linspace(0, 1, 400)),
            np.linspace(column.min() - reach, column.max() + reach, 400),
        )
        self.masses = [self.estimate.integrate_box_1d(-np.inf, knot) for knot in self.knots]

    def rank(self, values: Floats) -> Floats:
        return np.interp(values, self.knots, self.masses).clip(1e-9, 1 - 1e-9)


def vine_copula(train: Floats) -> Fitted:
    """Kernel margins, joined by pyvinecopulib's nonparametric vine."""
    import pyvinecopulib  # the other peers work without the `bench` extra

    margins = [_KernelMargin(column) for column in train.T]

    def ranks(x: Floats) -> Floats:
        return np.column_stack([margin.rank(x[:, k]) for k, margin in enumerate(margins)])

    def independent(x: Floats) -> Floats:
        return sum(margin.estimate.logpdf(x[:, k]) for k, margin in enumerate(margins))

    if len(margins) == 1:
        return Fitted(independent)
    controls = pyvinecopulib.FitControlsVinecop(family_set=[pyvinecopulib.BicopFamily.tll])
    vine = pyvinecopulib.Vinecop.from_data(ranks(train), controls=controls)
    return Fitted(lambda x: independent(x) + np.log(vine.pdf(ranks(x)).clip(min=1e-300)))
