"""The reasons that a cross-check gives for a deliberate difference from dr."""

WEIGHTS = (
    "dr applies case weights twice over, so its fit changes when a predictor is shifted. "
    "We take each moment once under the weights."
)
GROUP_SUM = (
    "dr adds the groups' SIR kernels without their shares of the rows, so its eigenvalues and "
    "statistics are too large. We weight each group by its share."
)
GROUP_SCALE = (
    "dr standardises each group by its own covariance and then mixes the results, which depend "
    "on the units. We put the groups on one scale."
)
GROUP_DF = "dr counts the slices asked for in the degrees of freedom. We count those formed."
POOLED_DF = "With pool=TRUE, dr keeps the degrees of freedom of unpooled partial SAVE."
SMALL_SLICE = "dr's partial SAVE takes the covariance of a slice of one or two rows to be zero."
GROUP_IRE = (
    "dr's partial IRE applies one basis to each group's own coordinates, so it depends on the "
    "order of the rows. We put the groups on one scale."
)
FIRST_COUNT = "dr's partial IRE asks every group for the first group's number of slices."
LOST_DIGITS = "With groups, dr loses digits when the predictors' scales are far apart."
QUADRATIC = (
    "dr applies a statistic for the Hessian to half of it, and so almost never rejects. "
    "We use the F test in the quadratic regression."
)
SHORT_LAW = (
    "With more slices than p + 1, dr's null law keeps only p of its components, and rejects too "
    "often. We keep them all."
)
UNEQUAL_COUNTS = (
    "When groups have different numbers of slices, dr's null law gives them all as many "
    "components as the first."
)
SLICE_MEANS = (
    "dr's sandwich law takes the directions among the slices from unweighted slice means. "
    "We weight them by the slices' sizes, as the kernel does."
)
WOOD = "With very uneven weights, dr takes the wrong tail in Wood's approximation."
IRE_WEIGHT = (
    "dr's IRE coordinate and joint tests weigh by the fit of dimension numdir, and so change "
    "with numdir. Ours weigh by the hypothesis under test."
)
JOINT_DF = "dr's joint test leaves out the r × d degrees of freedom of the coordinate hypothesis."
NEAR_TIES = "Responses that agree to 15 digits are always tied here, and only sometimes in dr."
ROOT = "Rounding in a root makes dr ask for one slice too many on each response."
CELL_LABELS = "With more than ten slices on one of several responses, dr can confuse two cells."
BY_DEFINITION = "Expected: the estimator's definition, computed in base R."


def stopped(message: str) -> str:
    """The reason for a value that dr could not compute."""
    return f'dr stops here with "{" ".join(message.split())}".'
