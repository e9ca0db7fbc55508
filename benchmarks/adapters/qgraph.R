prepare <- function(S, n, ...) {
  function() unname(EBICglasso(S, n, verbose = FALSE))
}
