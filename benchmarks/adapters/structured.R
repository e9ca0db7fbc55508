prepare <- function(S, n, graph, model, ...) {
  labels <- paste0("v", seq_len(nrow(S)))
  dimnames(S) <- dimnames(graph) <- list(labels, labels)
  fit <- switch(model, undirected = fitConGraph, dag = fitDag, covariance = fitCovGraph)
  function() fit(graph, S, n)$Shat[labels, labels]
}
