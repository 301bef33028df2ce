"""The numpydoc entry of every parameter in `xgb_numba.parameters`."""

OF_CLASSIFIERS = frozenset({"class_weight"})

TEXT = """
objective : str or callable, default="reg:squarederror"
    The loss to minimise, by XGBoost's name for it. A regressor or classifier also takes a function
    ``f(y_true, margins)`` that returns each row's gradient and hessian. To be fitted with weights,
    that function must take ``sample_weight`` and apply it.
n_estimators : int, default=100
    The number of rounds of boosting. In a random forest, the number of trees in its one round.
learning_rate : float, default=0.3
    Multiplies each leaf. A smaller rate needs more rounds, and often predicts better.
max_depth : int, default=6
    The most splits on the way from a tree's root to a leaf. 0 is no limit.
max_leaves : int, default=0
    The most leaves in a tree. 0 is no limit.
max_bin : int, default=256
    The most bins into which a feature's values are grouped, up to 65,535.
grow_policy : {"depthwise", "lossguide", "symmetric"}, default="depthwise"
    Which nodes split before `max_leaves` is reached: the shallowest, or those of highest gain.
    Under "symmetric", all the nodes of a level share one split.
extra_trees : bool, default=False
    Whether each feature offers a node just one cut, drawn at random.
tree_method : {"hist", "approx", "exact", "auto"}, default="hist"
    "hist" bins the features once, "approx" bins them anew for each tree, and "exact" tries every
    value. "auto" is "hist".
gamma : float, default=0.0
    The least gain for which a node is split.
min_child_weight : float, default=1.0
    The least sum of hessians in a leaf. Under squared error, that is the sum of its rows' weights.
min_child_samples : int, default=1
    The fewest rows in a leaf.
max_delta_step : float, default=0.0
    The largest size of a leaf, before the learning rate. 0 is no limit.
reg_alpha : float, default=0.0
    The L1 penalty on the leaves.
reg_lambda : float, default=1.0
    The L2 penalty on the leaves.
subsample : float, default=1.0
    The expected share of the rows that each tree is grown on.
sampling_method : {"uniform", "gradient_based"}, default="uniform"
    How those rows are drawn. "gradient_based" favours rows with large gradients.
colsample_bytree : float, default=1.0
    The share of the features that each tree may use.
colsample_bylevel : float, default=1.0
    The share of a tree's features that each of its levels may use.
colsample_bynode : float, default=1.0
    The share of a level's features that each of its nodes may use.
feature_weights : array-like of shape (features,), optional
    Each feature's relative chance of being drawn when features are sampled.
monotone_constraints : sequence, str or dict, optional
    For each feature, 1 if predictions may only rise with it, -1 if they may only fall, or else 0.
    A dict names the features, as in ``{"area": 1}``.
interaction_constraints : list of lists or str, optional
    Groups of features, by position or name. A path through a tree keeps to one group.
num_parallel_tree : int, default=1
    The number of trees that are fitted to each round's gradients, and averaged.
scale_pos_weight : float, default=1.0
    Multiplies the weight of the rows whose label is 1, or whose class is the second of two.
class_weight : dict or "balanced", optional
    Multiplies the weight of each training row by a factor for its class. "balanced" gives every
    class the same total weight. The probabilities are then those of the reweighted classes.
base_score : float or sequence of float, optional
    The prediction before any tree. By default it is the best constant for the training labels.
missing : float, default=nan
    A number that means "missing", beside NaN and nulls.
enable_categorical : bool, default=True
    If False, a column of text or categories is an error.
feature_types : sequence of str, optional
    For each column, "c" if it is categorical or "q" if it is numeric. By default the data says.
max_cat_to_onehot : int, default=4
    If a feature has fewer categories than this, a split sets one of them against the rest.
max_cat_threshold : int, optional
    A split on a set of categories picks fewer than this many. By default there is no limit.
eval_metric : str, callable or list of them, optional
    What evaluation sets are scored by, which by default is the objective's own metric. A function
    is called as ``f(y_true, y_pred)``, and gets ``sample_weight`` if the set has weights.
disable_default_eval_metric : bool, default=False
    Leaves out the objective's metric when no other built-in one is named.
early_stopping_rounds : int, optional
    Stops training after this many rounds in which the last metric of the last evaluation set has
    not improved. Predictions then use the rounds up to the best.
validation_fraction : float, optional
    The share of the rows to hold out as the last evaluation set. A classifier holds out that share
    of each class, and a ranker holds out whole queries.
callbacks : list of TrainingCallback, optional
    Objects from `xgb_numba.callback`, or of your own, that are called around each round.
importance_type : {"gain", "weight", "cover", "total_gain", "total_cover"}, default="gain"
    What `feature_importances_` measures.
random_state : int, RandomState or Generator, default=0
    Seeds the sampling of rows and features. The same seed and data give the same model.
n_jobs : int, optional
    The number of threads, which by default is one for each core. It never changes the model.
verbosity : int, default=1
    From 0 to 3. 0 hides the progress bar, and warnings of parameters that have no effect.
booster : {"gbtree", "dart"}, default="gbtree"
    Both are trees. Under either, `rate_drop` or `one_drop` turns dropout on.
multi_strategy : {"one_output_per_tree", "multi_output_tree"}, default="one_output_per_tree"
    Whether each target, class or quantile has trees of its own, or all share the splits of one
    tree, whose leaves hold a value for each.
device : str, default="cpu"
    "cuda" and "gpu" warn, and run on the CPU.
validate_parameters : bool, optional
    XGBoost's switch for checking the parameters. They are always checked here.
num_class : int, optional
    The number of classes, which a classifier counts for itself. Give it to make room for classes
    0 to ``num_class - 1`` that `y` lacks, or as 2 to give your objective an output for each class.
num_target : int, optional
    If it is given, it must be the number of outputs.
huber_slope : float, default=1.0
    Under "reg:pseudohubererror", the residual at which the loss turns from squared to absolute.
tweedie_variance_power : float, default=1.5
    Under "reg:tweedie", from 1, which is Poisson, to below 2, which would be gamma.
quantile_alpha : float or list of float
    The levels that "reg:quantileerror" estimates, in ascending order. Each is one output.
expectile_alpha : float or list of float
    The levels that "reg:expectileerror" estimates, in ascending order. Each is one output.
aft_loss_distribution : {"normal", "logistic", "extreme"}, default="normal"
    Under "survival:aft", the distribution of the noise on the logarithm of the time.
aft_loss_distribution_scale : float, default=1.0
    The size of that noise.
lambdarank_pair_method : {"topk", "mean"}, default="topk"
    Whether ranking pairs a query's top rows with all its others, or each row with random ones.
lambdarank_num_pair_per_sample : int, optional
    The number of those top rows, by default 32, or of those random draws, by default 1.
lambdarank_normalization : bool, default=True
    Keeps long queries from outweighing short ones.
lambdarank_score_normalization : bool, default=True
    Damps the pairs whose scores are far apart already.
ndcg_exp_gain : bool, default=True
    Whether NDCG gives a label y the gain ``2**y - 1``, or else y itself.
rate_drop : float, default=0.0
    Under dropout, the chance that an earlier tree is left out while a round is fitted.
one_drop : bool, default=False
    Drops at least one tree in every round that is not skipped.
skip_drop : float, default=0.0
    The chance that a round drops no tree.
sample_type : {"uniform", "weighted"}, default="uniform"
    "weighted" drops heavier trees more often.
normalize_type : {"tree", "forest"}, default="tree"
    Whether a round's new trees weigh as much as one dropped tree, or as all of them together.
process_type : {"default", "update"}, default="default"
    "update" adds no trees. It revises those of `xgb_model` on the new rows, as `updater` says.
updater : str, optional
    Under "update", "refresh" refits the trees' values, "prune" removes splits that gain less than
    `gamma` or lie deeper than `max_depth`, and "refresh,prune" does both.
refresh_leaf : bool, default=True
    If False, "refresh" changes only the trees' statistics, and keeps their predictions.
lambdarank_unbiased, lambdarank_bias_norm, default_direction : optional
    These ask for features of XGBoost that xgb_numba lacks, so only their defaults are taken.
feature_selector, top_k, lambda_bias : optional
    These belong to XGBoost's linear booster, so only their defaults are taken.
"""
