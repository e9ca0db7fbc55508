prepare <- function(S, alpha, ...) {
  function() glasso(S, alpha, penalize.diagonal = FALSE)$wi
}

# glassopath returns its answers by increasing alpha.
path <- function(S, alphas, ...) {
  function() glassopath(S, rev(alphas), penalize.diagonal = FALSE, trace = 0)$wi[, , length(alphas):1]
}
