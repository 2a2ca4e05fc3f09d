"""One model, η = g(B′x) + γ′z with a family: `auto`'s estimate, its errors, and every `predict`.

The rows
    rows        what each counts for; identical rows as counts; ranks
    columns     whitening, in coordinates that suit the prior
    beside      covariates and the groups' levels
The link
    kernel      a basis of functions of u, with their gradients
    regression  penalised least squares on any basis, by evidence
    smooth      the two together, with the search for length scales
    families/   likelihoods with a mean: score, weight and inverse link
The basis
    laws/       the rival laws of y that may steer it
    gradients   a rough start, from a kernel regression on all of x
    refine      its prior, Gauss-Newton steps, and the evidence
    search      the best start and law for d = 1, 2, …, and the choice of d
The fitted model
    model       `IndexModel`, from which all that follows is read; the way in
    mean        E(y) on given indices
    links       from that fit to a `predictor`, which holds no rows
    scatter     how y scatters about the prediction
    linear      the model linearised: covariances and scores
    directions  errors of the directions
    effects     of covariates; average slopes and contrasts
    checks      tests of terms, of the dimension and of the link
"""
