"""Forward methods, which smooth the response on projections of the predictors."""
