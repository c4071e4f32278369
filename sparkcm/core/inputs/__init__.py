"""What a user gives, parsed and checked: scores, labels, groups, amounts, actions and priors."""
