"""Forward methods, which smooth the response on projections of the predictors.

There are two estimators' files, `mave` and `auto`. Both build on `base`, and solve each dimension
when it is asked for.

    mave      OPG and MAVE: choose a bandwidth, then iterate
      features  the functions of y to smooth, for the mean or the central space
      local     local-linear fits about anchor rows, and the step that each method takes from them

    auto      the search of `sdrformula.index`: on one fold of large data, and then on all
      starts    rough bases, from ridge regression, `local` and directional regression
      sides     one more, that puts each level of a factor on its own side of a U
"""
