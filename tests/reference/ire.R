# dr's IRE on simulated data, run to tight convergence.
# From the project's root: Rscript tests/reference/ire.R tests/reference/ire.json
suppressMessages(library(dr))
set.seed(2005)
n <- 240
s <- matrix(rt(5 * n, 8), n)
x <- round(s %*% chol(0.4^abs(outer(1:5, 1:5, "-"))) %*% diag(c(1, 10, 0.5, 2, 1)), 3)
d <- setNames(data.frame(x), paste0("x", 1:5))
d$y <- round(s[, 1] / (0.5 + (s[, 2] + 1.5)^2) + 0.3 * rnorm(n), 2)
d$g <- rep(c("a", "b", "a"), length.out = n)
formula <- y ~ x1 + x2 + x3 + x4 + x5

case <- function(nslices, steps) {
  fit <- dr(formula, d, method = "ire", nslices = nslices, steps = steps, numdir = 2,
            eps = 1e-14, itmax = 3000)
  tests <- summary(fit)$test
  list(nslices = nslices, steps = steps, statistic = tests$Test, df = tests$df,
       pvalue = tests$p.value, basis = lapply(1:2, function(k) unclass(dr.basis(fit, k))))
}

# With groups, dr's test of dimension 0 is the only one that does not depend on the order of rows.
partial <- summary(dr(formula, d, method = "ire", group = ~g, numdir = 1))$test
jsonlite::write_json(
  list(data = as.list(d), cases = list(case(8, 1), case(4, 0), case(6, 3)),
       partial = list(statistic = partial$Test[1], df = partial$df[1])),
  commandArgs(TRUE), digits = NA, auto_unbox = TRUE
)
