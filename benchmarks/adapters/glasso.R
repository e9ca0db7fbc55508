prepare <- function(S, alpha, ...) {
  function() glasso(S, alpha, penalize.diagonal = FALSE)$wi
}
