# Store what dr computes on data.csv. In this folder: Rscript dr.R dr.json
suppressMessages(library(dr))
d <- read.csv("data.csv", stringsAsFactors = TRUE)
rhs <- "~ a + big + small + log(pos) + e"

record <- function(response, method, nslices = NULL, slicing = "dr", chi2approx = "bx",
                   extra = "") {
  formula <- paste0(response, " ", rhs, extra)
  sliced <- method %in% c("sir", "save")
  arguments <- list(as.formula(formula), data = d, method = method, chi2approx = chi2approx)
  arguments$nslices <- nslices
  if (slicing == "arc") arguments$slice.function <- dr.slices.arc
  fit <- do.call(dr, arguments)
  out <- list(
    formula = formula, method = method, chi2approx = chi2approx,
    columns = colnames(fit$x), eigenvalues = fit$evalues, basis = unname(fit$evectors[, 1:4])
  )
  if (!grepl("cbind", response)) {
    out$r2 <- as.vector(summary(fit)$evalues[2, ])
  }
  if (!method %in% c("ols", "phdq")) out$dimension <- as.list(dr.test(fit, numdir = 3))
  if (sliced) {
    out$nslices <- nslices
    out$slicing <- slicing
    out$sizes <- fit$slice.info$slice.sizes
  }
  if (sliced && extra == "") {
    keep <- diag(5)[, c(1, 2, 3)]
    test <- function(...) unname(unlist(dr.coordinate.test(fit, keep, ...)))
    out$marginal <- test()
    if (method == "sir") {
      out$marginal_sandwich <- test(pval = "restricted")
      out$conditional <- test(d = 2)
    }
  }
  out
}

cases <- list(
  record("y", "sir"), record("y", "save"), record("y", "ols"),
  record("y", "phdy"), record("y", "phdres"), record("y", "phdq"),
  record("y", "phdres", chi2approx = "wood"),
  record("y", "sir", 5), record("y", "sir", 5, chi2approx = "wood"), record("y", "save", 4),
  record("y", "sir", 7, "arc"), record("y", "save", 7, "arc"),
  record("tied", "sir"), record("tied", "save"), record("tied", "sir", 5, "arc"),
  record("tied", "phdres"), record("count", "sir", 5),
  record("y", "sir", extra = " + g"), record("y", "save", extra = " + g + a:e"),
  record("y", "phdy", extra = " + g"),
  record("cbind(y, tied)", "sir", 6), record("cbind(y, count)", "sir", c(3, 2))
)

# With equal groups and a pooled covariance, dr's partial methods are right up to known factors.
# They take the symmetric root of that covariance, which needs columns of similar scale.
partial <- lapply(c(sir = "sir", save = "save"), function(method) {
  fit <- dr(y ~ a + I(big / 1e5) + I(small * 1e4) + log(pos) + e, data = d, method = method,
            group = ~third, pool = TRUE, nslices = 3)
  list(eigenvalues = fit$evalues, basis = unname(fit$evectors[, 1:4]),
       statistic = dr.test(fit, numdir = 3)[[1]])
})

out <- list(version = as.character(packageVersion("dr")), cases = cases, partial = partial)
jsonlite::write_json(out, commandArgs(TRUE)[1], digits = NA, auto_unbox = TRUE, na = "null")
