"""The worked example: `python -m xgb_numba` prices generated houses."""

import time

import numpy as np
from sklearn.metrics import mean_absolute_error, mean_squared_error
from sklearn.model_selection import train_test_split

from xgb_numba import XGBRegressor


def generate_houses(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    area = rng.uniform(50, 200, count)  # m²
    rooms = rng.integers(1, 4, count, endpoint=True)
    distance = rng.uniform(1, 30, count)  # km from the centre
    age = rng.uniform(0, 30, count)  # years
    floor = rng.integers(1, 30, count, endpoint=True)
    price = 5 * area + 20 * rooms - 3 * distance - 2 * age + 0.5 * floor
    return np.column_stack([area, rooms, distance, age, floor]), price + rng.normal(0, 10, count)


def main() -> None:
    X, price = generate_houses(1000, seed=0)
    X_train, X_test, y_train, y_test = train_test_split(X, price, test_size=0.2, random_state=0)

    # This fit comes first, so that any compiling is not counted as the training time below.
    one_tree = XGBRegressor(n_estimators=1, max_depth=5, learning_rate=1).fit(X_train, y_train)
    start = time.perf_counter()
    model = XGBRegressor(n_estimators=50, max_depth=5, learning_rate=0.1).fit(X_train, y_train)
    seconds = time.perf_counter() - start

    predicted = model.predict(X_test)
    mse = mean_squared_error(y_test, predicted)
    one_tree_mse = mean_squared_error(y_test, one_tree.predict(X_test))
    print(f"Training time: {1000 * seconds:.1f} ms on {len(X_train)} houses")
    print(f"Trees:         {model.get_booster().num_boosted_rounds()}")
    print(f"Test MSE:      {mse:.1f}")
    print(f"Test RMSE:     {mse**0.5:.1f}")
    print(f"Test MAE:      {mean_absolute_error(y_test, predicted):.1f}")
    print("\npredicted      true")
    for guess, truth in zip(predicted[:10], y_test[:10], strict=True):
        print(f"{guess:9.1f} {truth:9.1f}")
    print(
        f"\nOne tree has an MSE of {one_tree_mse:.1f}: "
        f"boosting cuts it by {1 - mse / one_tree_mse:.0%}."
    )


if __name__ == "__main__":
    main()
