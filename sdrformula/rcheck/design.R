# The model matrix as R builds it. Only numbers and strings arrive here, and no string is parsed.

if (!l10n_info()[["UTF-8"]]) Sys.setlocale("LC_CTYPE", "C.UTF-8")
# sdrformula sorts text as in an English locale, whatever the user's.
if (capabilities("ICU")) icuSetCollate(locale = "en_US")

# An expression from its parts in reverse order: arguments come before their call.
assemble <- function(parts) {
  stack <- list()
  for (part in parts) {
    item <- switch(part$kind,
      name = as.name(part$value),
      constant = part$value,
      missing = NA,
      call = {
        words <- lapply(part$value, as.name)
        head <- if (length(words) == 1) words[[1]] else as.call(c(quote(`::`), words))
        taken <- seq_along(stack) <= part$count
        arguments <- stack[taken]
        names(arguments) <- part$keywords
        stack <- stack[!taken]
        as.call(c(head, arguments))
      }
    )
    stack <- c(if (part$kind == "gap") alist(, )[1] else list(item), stack)
  }
  stack[[1]]
}

variable <- function(name, kind, values, levels = NULL, width = NULL) {
  values[is.nan(values)] <- NA
  switch(kind,
    number = values,
    logical = as.logical(values),
    date = .Date(values),
    text = as.character(levels)[values],
    matrix = matrix(values, ncol = width, dimnames = list(NULL, levels)),
    factor(values, seq_along(levels), levels, ordered = kind == "ordered")
  )
}

# `kept` follows dr's rule: left to right, a centred column goes if QR leaves under 1e-7 of it.
design <- function(formula, variables, rows, group) {
  data <- new.env(parent = as.environment("package:stats"))
  for (v in variables) assign(v$name, do.call(variable, v), data)
  model <- terms(eval(assemble(formula), data))
  frame <- model.frame(model, data, na.action = na.pass)[rows, , drop = FALSE]
  x <- model.matrix(model, frame)
  term <- attr(x, "assign")
  x <- x[, term > 0, drop = FALSE]
  kept <- NULL
  if (all(is.finite(x))) {
    decomposition <- qr(apply(x, 2, function(v) v - ave(v, group)), tol = 1e-7)
    kept <- sort(decomposition$pivot[seq_len(decomposition$rank)])
  }
  list(
    names = colnames(x), term = term[term > 0], x = c(x), kept = as.numeric(kept),
    y = as.numeric(model.response(frame))
  )
}
