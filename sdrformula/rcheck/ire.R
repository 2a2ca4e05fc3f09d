# IRE written straight from its definition, with weights and groups: see definition.R.

# Each group's rows, slice indicators less one, and slopes of those on the predictors.
ire_groups <- function(z, w, group, labels) {
  parts <- lapply(split(seq_along(w), group), function(rows) {
    share <- sum(w[rows])
    v <- w[rows] / share
    j <- outer(labels[rows], unique(labels[rows])[-1], "==")
    j <- sweep(j, 2, colSums(v * j))
    u <- z[rows, , drop = FALSE]
    lever <- u %*% solve(crossprod(u, v * u))
    list(size = length(w) * share, v = v, j = j, u = u, lever = lever)
  })
  Filter(function(g) ncol(g$j) > 0, parts)
}

# The slopes along `axes`, and n times their inverse covariance if the scores on `basis` suffice.
ire_targets <- function(groups, basis, axes) {
  lapply(groups, function(g) {
    e <- if (ncol(basis)) as.matrix(lm.wfit(g$u %*% basis, g$j, g$v)$residuals) else g$j
    lever <- g$lever %*% axes
    products <- do.call(cbind, lapply(seq_len(ncol(e)), function(k) e[, k] * lever))
    gamma <- cov.wt(products, g$v, method = "ML")$cov
    list(slopes = c(crossprod(lever, g$v * g$j)), weight = g$size * solve(gamma, tol = 1e-10))
  })
}

# Alternating least squares for the basis and each group's coefficients.
ire_minimum <- function(targets, basis) {
  p <- nrow(basis)
  d <- ncol(basis)
  last <- Inf
  for (sweep in 1:5000) {
    value <- gram <- cross <- 0
    for (t in targets) {
      a <- diag(length(t$slopes) / p) %x% basis
      coefficients <- solve(crossprod(a, t$weight %*% a), crossprod(a, t$weight %*% t$slopes))
      residual <- t$slopes - a %*% coefficients
      value <- value + sum(residual * (t$weight %*% residual))
      b <- t(matrix(coefficients, d)) %x% diag(p)
      gram <- gram + crossprod(b, t$weight %*% b)
      cross <- cross + crossprod(b, t$weight %*% t$slopes)
    }
    if (last - value < 1e-14 * (1 + value)) break
    last <- value
    basis <- qr.Q(qr(matrix(solve(gram, cross), p)))
  }
  list(basis = basis, value = value)
}

# The discrepancy has local minima, so a span passes if it is reached from itself or from SIR's.
fit_ire <- function(x, n, weights, group, labels, steps, checked, questions) {
  s <- standardize(matrix(x, n), weights, group)
  all <- diag(ncol(s$z))
  p <- nrow(all)
  groups <- ire_groups(s$z, s$w, s$group, labels)
  free <- sum(vapply(groups, function(g) ncol(g$j), 0))
  at_zero <- function(targets) total(targets, function(t) sum(t$slopes * (t$weight %*% t$slopes)))
  search <- function(basis) {
    fit <- list(basis = basis)
    for (step in 0:steps) {
      fit <- ire_minimum(ire_targets(groups, if (step) fit$basis else all, all), fit$basis)
    }
    fit
  }
  kernel <- total(slice_gaps(s$z, s$w, s$group, labels, FALSE), sir_kernel)
  fits <- lapply(checked, function(span) {
    span <- qr.Q(qr(backsolve(s$whiten, matrix(span, p))))
    near <- search(span)
    overlap <- function(fit) sum(crossprod(span, fit$basis)^2)
    if (ncol(span) - overlap(near) < 1e-10) return(near)
    far <- search(eigen(kernel, symmetric = TRUE)$vectors[, seq_len(ncol(span)), drop = FALSE])
    if (overlap(far) > overlap(near)) far else near
  })
  tests <- lapply(questions, function(q) {
    if (q$kind == "dimension") {
      value <- if (q$d) fits[[q$d]]$value else at_zero(ire_targets(groups, all[, 0], all))
      chi2(value, (p - q$d) * (free - q$d))
    } else if (is.null(q$d)) {
      axes <- split_axes(s$whiten, q$columns)
      chi2(at_zero(ire_targets(groups, axes$stay, axes$leave)), length(q$columns) * free)
    }
  })
  list(tests = tests, bases = lapply(fits, function(fit) c(s$whiten %*% fit$basis)))
}

# The definition needs an invertible covariance, so it may have nothing to say.
define_ire <- function(y, ...) attempt(fit_ire(...))
