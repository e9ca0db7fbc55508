prepare <- function(X, method, ...) {
  X[is.nan(X)] <- NA
  table <- as.data.frame(X)
  pairs <- function(data, kind) cor(data, use = "pairwise.complete.obs", method = kind)
  quantiles <- function(x) qnorm((rank(x, na.last = "keep") - 0.5) / sum(!is.na(x)))
  switch(method,
    empirical = function() cor(X),
    pairwise = function() pairs(X, "pearson"),
    spearman = function() 2 * sin(pi / 6 * pairs(X, "spearman")),
    kendall = function() sin(pi / 2 * pairs(X, "kendall")),
    normal_scores = function() pairs(apply(X, 2, quantiles), "pearson"),
    polychoric = function() unclass(cor_auto(table, verbose = FALSE)),
    em = function() unclass(lavaan::lavCor(table, missing = "ml", meanstructure = TRUE))
  )
}
