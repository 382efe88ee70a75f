"""The methods of the papers: GM(1,1), LS-SVM, AFSA-BP and recursive partition."""
