"""Plans for nests of scalar loops. Each tries ordinary steps, whose own refusals decide what is legal."""
