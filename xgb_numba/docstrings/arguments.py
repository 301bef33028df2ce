"""The numpydoc entries of the arguments that several functions and methods share."""

TEXT = """
X : table of shape (rows, features)
    An array, a pandas, polars or pyarrow frame, a sparse matrix or a list of rows. Columns may hold
    numbers, text, categories and dates, with missing values.
y : array-like of shape (rows,) or (rows, targets)
    What to predict: numbers for a regressor, any labels for a classifier, and grades of relevance
    for a ranker. Under "survival:aft", two columns are the lower and upper bounds of each time.
sample_weight : array-like of shape (rows,), optional
    How much each row counts. A weight of 2 is the same as a row that comes twice.
base_margin : array-like of shape (rows,) or (rows, outputs), optional
    The margin from which each row starts, in place of the intercept.
qid : array-like of shape (rows,), optional
    Each row's query. The rows of a query need not lie together.
group : array-like of shape (queries,), optional
    In place of `qid`, the number of rows in each query, whose rows lie together.
eval_set : list of (X, y) pairs, optional
    Rows to score after every round. Early stopping watches the last pair.
sample_weight_eval_set, base_margin_eval_set : list, optional
    The `sample_weight` and the `base_margin` of each pair in `eval_set`.
eval_group, eval_qid : list, optional
    The `group` or the `qid` of each pair in `eval_set`.
verbose : bool or int, default=True
    Prints the scores of every round, or of every n-th round for an integer n.
xgb_model : estimator, Booster, path or bytes, optional
    A model to add the rounds to, from this package or from XGBoost. It is not changed.
output_margin : bool, default=False
    Gives the sum of the trees, before the objective turns it into a prediction.
validate_features : bool, default=True
    Finds a frame's columns by their names. If False, they are taken by position.
iteration_range : (int, int), optional
    Uses only the rounds from the first number up to, but not including, the second. The default is
    all the rounds or, after early stopping, those up to the best.
params : dict
    Any of the parameters that ``help(XGBModel)`` lists, but for those that are arguments here or
    of `DMatrix`. XGBoost's other spellings, such as ``eta``, work too.
dtrain : DMatrix
    The rows to train on.
num_boost_round : int, default=10
    The number of rounds to add.
evals : list of (DMatrix, str) pairs, optional
    Rows to score after every round, each with a name. Early stopping watches the last pair.
obj : callable, optional
    ``obj(margins, dtrain)`` returns each row's gradient and hessian, with any weights applied.
custom_metric : callable, optional
    ``custom_metric(predictions, data)`` returns a (name, score) pair, or a list of them. If `obj`
    is given, it gets margins in place of predictions.
maximize : bool, optional
    Whether early stopping takes a higher score for a better one. By default the metric's name says.
verbose_eval : bool or int, optional
    Prints the scores of every round, or of every n-th round for an integer n.
client : distributed.Client, optional
    The cluster to use. The default is the current client.
effort : {"normal", "high"}, default="normal"
    "high" tries more members and folds, and takes about three times as long.
time_limit : float, optional
    The seconds that `fit` aims to stay within. The model then depends on the machine's speed.
portable : bool, default=False
    Whether to do without derived columns, so that XGBoost can load the model.
cv : int, splitter or list of pairs, optional
    The folds on which members are stopped and judged. By default they are drawn at random.
"""
