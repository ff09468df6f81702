-- The shop of `localstack/demo`: its tables, its first rows, and `CALL demo.trade()`, which keeps it busy.
CREATE DATABASE shop CHARACTER SET utf8mb4;
USE shop;

CREATE TABLE customers (
  id INT PRIMARY KEY,
  email VARCHAR(80) NOT NULL,
  country CHAR(2) NOT NULL,
  last_seen DATETIME
);
CREATE TABLE products (
  id INT PRIMARY KEY,
  name VARCHAR(60) NOT NULL,
  price DECIMAL(6,2) NOT NULL,
  stock INT NOT NULL
);
CREATE TABLE orders (
  id INT PRIMARY KEY,
  customer_id INT NOT NULL,
  status ENUM('new', 'paid', 'shipped') NOT NULL,
  total DECIMAL(8,2) NOT NULL
);
CREATE TABLE order_items (
  order_id INT,
  product_id INT,
  quantity INT NOT NULL,
  PRIMARY KEY (order_id, product_id)
);
CREATE TABLE payments (
  order_id INT PRIMARY KEY,
  amount DECIMAL(8,2) NOT NULL,
  paid_at DATETIME(3) NOT NULL
);

SET cte_max_recursion_depth = 20000;
INSERT INTO customers
  WITH RECURSIVE ids (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM ids WHERE n < 20000)
  SELECT n, CONCAT('customer', n, '@example.com'), ELT(1 + n % 5, 'BR', 'DE', 'JP', 'NG', 'US'), NULL
  FROM ids;
INSERT INTO products
  SELECT id, CONCAT(ELT(1 + id % 4, 'Assam', 'Oolong', 'Rooibos', 'Sencha'), ' no. ', id), 3 + id / 4, 100000
  FROM customers WHERE id <= 60;

CREATE DATABASE demo;
USE demo;
DELIMITER //

-- One transaction: new orders come, and earlier ones are paid, shipped and at last deleted.
CREATE PROCEDURE sell(size INT)
BEGIN
  DECLARE newest INT DEFAULT (SELECT COALESCE(MAX(id), 0) FROM shop.orders);
  DECLARE buyer INT DEFAULT FLOOR(RAND() * 19000);
  DECLARE product INT DEFAULT 1 + FLOOR(RAND() * 58);
  START TRANSACTION;
  INSERT INTO shop.order_items
    SELECT newest + c.id, p.id, 1 + FLOOR(RAND() * 3) FROM shop.customers c, shop.products p
    WHERE c.id <= size AND p.id BETWEEN product AND product + 1;
  INSERT INTO shop.orders (id, customer_id, status, total)
    SELECT order_id, buyer + order_id - newest, 'new', SUM(quantity * price)
    FROM shop.order_items JOIN shop.products ON id = product_id WHERE order_id > newest GROUP BY order_id;
  UPDATE shop.products SET stock = stock - size WHERE id BETWEEN product AND product + 1;
  UPDATE shop.customers SET last_seen = NOW() WHERE id BETWEEN buyer + 1 AND buyer + size;
  INSERT INTO shop.payments
    SELECT id, total, NOW(3) FROM shop.orders WHERE id BETWEEN newest - 199 AND newest + size - 100 AND status = 'new';
  UPDATE shop.orders SET status = 'paid' WHERE id BETWEEN newest - 199 AND newest + size - 100 AND status = 'new';
  UPDATE shop.orders SET status = 'shipped' WHERE id BETWEEN newest - 399 AND newest + size - 400;
  DELETE FROM shop.payments WHERE order_id < newest - 50000;
  DELETE FROM shop.order_items WHERE order_id < newest - 50000;
  DELETE FROM shop.orders WHERE id < newest - 50000;
  COMMIT;
END//

-- A few hundred rows a second, in waves, until its connection is killed.
CREATE PROCEDURE trade()
LOOP
  CALL sell(11 + 6 * SIN(UNIX_TIMESTAMP() / 23) + 3 * SIN(UNIX_TIMESTAMP() / 7) + 3 * RAND());
  DO SLEEP(0.2);
END LOOP//
