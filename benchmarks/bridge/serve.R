# The R end of the bridge. Arguments: the adapter's file, its function and its package.

reply <- function(...) {
  cat("\n@@", gsub("\\s+", " ", c(...)), sep = "\t")
  cat("\n")
  flush(stdout())
}

# Arrays travel in row-major order, the reverse of R's.
read_array <- function(path, shape) {
  values <- readBin(path, "double", prod(shape))
  if (length(shape) == 1) values else aperm(array(values, rev(shape)))
}

read_inputs <- function(folder) {
  inputs <- list()
  for (fields in strsplit(readLines(file.path(folder, "inputs.tsv")), "\t")) {
    values <- fields[-(1:2)]
    inputs[[fields[1]]] <- switch(fields[2],
      array = read_array(file.path(folder, paste0(fields[1], ".bin")), as.numeric(values)),
      text = values,
      as.numeric(values)
    )
  }
  inputs
}

state <- new.env()
commands <- list(
  load = function(folder) {
    state$call <- do.call(state$prepare, read_inputs(folder))
    invisible(gc())
    NULL
  },
  # Compiled code cannot be interrupted, so the other end enforces the limit.
  time = function(at_least, limit) {
    at_least <- as.numeric(at_least)
    timed <- state$call
    calls <- 0
    start <- unclass(Sys.time())
    repeat {
      result <- timed()
      calls <- calls + 1
      elapsed <- unclass(Sys.time()) - start
      if (elapsed >= at_least) break
    }
    state$result <- result
    elapsed / calls
  },
  save = function(path) {
    result <- as.array(state$result)
    writeBin(as.double(aperm(result)), path)
    dim(result)
  }
)

arguments <- commandArgs(trailingOnly = TRUE)
package <- arguments[3]
if (!nzchar(system.file(package = package))) {
  reply("skipped", paste(package, "is not installed"))
  quit()
}
suppressMessages(library(package, character.only = TRUE))
adapter <- new.env()
source(arguments[1], local = adapter)
state$prepare <- get(arguments[2], adapter, inherits = FALSE)
options(warn = -1)
reply("ok", sprintf("%s %s (R %s)", package, packageVersion(package), getRversion()))

requests <- file("stdin", "r")
while (length(line <- readLines(requests, 1))) {
  fields <- strsplit(line, "\t")[[1]]
  reply(tryCatch(
    c("ok", do.call(commands[[fields[1]]], as.list(fields[-1]))),
    error = function(error) c("failed", conditionMessage(error))
  ))
}
